package rows

import (
	"errors"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

// ErrAmbiguous says that a cell can be read in two ways, and that the other cells do not say which is meant.
var ErrAmbiguous = errors.New("the cell can be read in two ways")

// Spelling reads the dates and numbers of a table that holds no records, such as a catalog, as
// those of a CSVFile are read. Add all of the table's cells before you read any.
type Spelling struct {
	dates dateSurvey
	marks markSurvey
}

// NewSpelling takes the byte between the table's cells. Use a comma for a table that is no file.
func NewSpelling(separator byte, now time.Time) *Spelling {
	return &Spelling{dateSurvey{possible: anyOrder, now: now}, markSurvey{commasSeparate: separator == ','}}
}

// AddTime takes a cell that should hold a date or a time.
func (s *Spelling) AddTime(text string) { s.dates.add([]byte(text), 1) }

// AddNumber takes a cell that should hold a number.
func (s *Spelling) AddNumber(text string) { s.marks.add([]byte(text), 1) }

// Time returns a cell in the spelling of records. Its only error is ErrAmbiguous.
func (s *Spelling) Time(text string) (string, error) {
	orders := s.dates.possible
	if s.dates.mixed != nil {
		orders = anyOrder
	}
	iso, err := appendISO(nil, []byte(text), orders, s.dates.now)
	if err != nil {
		return "", ErrAmbiguous
	}
	return string(iso), nil
}

// Number reads a cell with the one decimal mark that fits it, or else with that of the other cells.
func (s *Spelling) Number(text string) (schema.Decimal, error) {
	point, pointErr := schema.ParseNumber([]byte(text), ".")
	comma, commaErr := schema.ParseNumber([]byte(text), ",")
	if pointErr != nil {
		return comma, commaErr
	}
	if commaErr != nil || point.Cmp(comma) == 0 {
		return point, nil
	}
	// Where commas separate the cells, 1.125 is too usual a number for one "0,5" to make it 1125.
	isPlain := s.marks.commasSeparate && !strings.Contains(text, ",")
	switch hasPoint, hasComma := s.marks.point.line > 0, s.marks.comma.line > 0; {
	case !hasComma && (hasPoint || isPlain):
		return point, nil
	case hasComma && !hasPoint && !isPlain:
		return comma, nil
	}
	return schema.Decimal{}, ErrAmbiguous
}

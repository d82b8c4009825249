package rows

import (
	"bytes"
	"fmt"

	"github.com/tallymeter/tallymeter/schema"
)

// markSurvey finds a file's decimal mark from the numbers that can be read with only one of the two.
type markSurvey struct {
	// commasSeparate says that commas stand between the cells. Then 1.234 is spelled as in
	// records, unless another number shows that the decimal mark is a comma.
	commasSeparate bool
	// The first number that needs a point, that needs a comma, and that means something else with each.
	point, comma, open example
}

func (s *markSurvey) add(text []byte, line int) {
	hasComma := bytes.IndexByte(text, ',') >= 0
	if !hasComma && (s.point.line > 0 || bytes.IndexByte(text, '.') < 0) {
		return
	}
	_, pointErr := schema.ParseNumber(text, ".")
	_, commaErr := schema.ParseNumber(text, ",")
	first := &s.open
	switch {
	case pointErr != nil && commaErr != nil:
		return // the row is rejected
	case commaErr != nil:
		first = &s.point
	case pointErr != nil:
		first = &s.comma
	case !hasComma && s.commasSeparate:
		return
	}
	if first.line == 0 {
		*first = example{string(text), line}
	}
}

func (s *markSurvey) isSettled() bool { return s.point.line > 0 || s.comma.line > 0 }

func (s *markSurvey) result() (mark string, err error) {
	const advice = `set the decimal mark to "." or ","`
	switch {
	case s.point.line > 0 && s.comma.line > 0:
		return "", fmt.Errorf("line %d has %q with a decimal point, and line %d has %q with a decimal comma; mend the file, or %s",
			s.point.line, s.point.text, s.comma.line, s.comma.text, advice)
	case s.comma.line > 0:
		return ",", nil
	case s.point.line == 0 && s.open.line > 0:
		point, _ := schema.ParseNumber([]byte(s.open.text), ".")
		comma, _ := schema.ParseNumber([]byte(s.open.text), ",")
		return "", fmt.Errorf("line %d: %q is %v with a decimal point and %v with a decimal comma, and no other number of the file settles it; %s",
			s.open.line, s.open.text, point, comma, advice)
	}
	return ".", nil
}

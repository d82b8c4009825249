package rows

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
)

// CSVSpec says where a CSV file is, and how its rows become records.
type CSVSpec struct {
	// Name stands for the file in messages. It is empty for the body of a request.
	Name string
	// Open starts to read the file from its beginning. It is called for each pass.
	Open     func(csvfile.Options) (*csvfile.Reader, error)
	Encoding string
	// Mapping names the columns. If it names no time, the header has the records' own field names.
	Mapping Mapping
	// AsMessages reads the file as a topic's messages are read. A field that Mapping does not
	// list is found by its own name, and the column Mapping.Columns.ID holds the ID of a use.
	AsMessages bool
	// Now is the time against which the rows' ages are checked.
	Now time.Time
}

// CSVFile is a file whose columns have been found, and whose dates and numbers can each be read
// in only one way. Its errors are Faults, which name the setting that mends them.
type CSVFile struct {
	spec    CSVSpec
	options csvfile.Options
	columns csvColumns
	mapping Mapping // for the Decoder
	orders  dateOrders
	// repeated is nil until a row has a clock time that occurs twice.
	repeated repeatedTimes
}

// settledRows is how far a survey reads after the spelling has become clear, to notice a file that mixes two.
const settledRows = 10_000

// SurveyCSV reads as much of a file as it takes to know how to read it.
func SurveyCSV(ctx context.Context, spec CSVSpec) (*CSVFile, error) {
	f := &CSVFile{spec: spec, options: csvfile.Options{Encoding: spec.Encoding, Names: spec.wantedNames()}}
	reader, err := spec.Open(f.options)
	if err != nil {
		return nil, f.fault(err)
	}
	defer reader.Close()
	if err := f.findColumns(reader); err != nil {
		return nil, err
	}
	reader.IsFooter = f.columns.footerTest(reader)
	dates := dateSurvey{possible: anyOrder, now: spec.Now}
	marks := markSurvey{commasSeparate: reader.Separator() == ','}
	findDates, findMark := f.mapping.TimeFormat == "", f.mapping.Decimal == "" && len(f.columns.numbers) > 0
	var text []byte
	for row := 0; row < settledRows || findDates && !dates.isSettled() || findMark && !marks.isSettled(); row++ {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if errors.Is(err, csvfile.ErrTooWide) {
			continue
		} else if err != nil {
			return nil, f.fault(err)
		}
		if row%settledRows == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if findDates {
			text = f.columns.appendTime(text[:0], cells)
			dates.add(text, reader.Line())
		}
		for i := 0; findMark && i < len(f.columns.numbers); i++ {
			marks.add(cells[f.columns.numbers[i]], reader.Line())
		}
	}
	if f.orders, err = dates.result(); err != nil {
		return nil, f.faultOf("time_format", err)
	}
	if findMark {
		if f.mapping.Decimal, err = marks.result(); err != nil {
			return nil, f.faultOf("decimal", err)
		}
	}
	return f, nil
}

// fault is for an error in reading the file's text.
func (f *CSVFile) fault(err error) error { return CSVFault(f.spec.Name, err) }

// CSVFault returns an error of package csvfile as a Fault.
func CSVFault(name string, err error) error {
	if errors.Is(err, csvfile.ErrEncoding) {
		return faultIn(name, "encoding", fmt.Errorf("%w; name the file's encoding, such as windows-1252, gbk or utf-16le, or save it as CSV in UTF-8", err))
	}
	return faultIn(name, "file", err)
}

func (f *CSVFile) faultOf(key string, err error) error { return faultIn(f.spec.Name, key, err) }

func faultIn(name, key string, err error) error {
	if name == "" {
		return &Fault{key, err.Error()}
	}
	return &Fault{key, name + ": " + err.Error()}
}

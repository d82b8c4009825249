package csvfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

// readAll returns the header and the rows, with "|" between cells and a line for each row.
func readAll(content io.Reader, options Options) (string, error) {
	r, err := NewReader(content, options)
	if err != nil {
		return "", err
	}
	table := strings.ToLower(strings.Join(r.Header, "|"))
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return table, nil
		} else if err != nil {
			return table, err
		}
		table += "\n" + string(bytes.Join(cells, []byte("|")))
	}
}

func TestEveryWayToSaveATableReadsTheSame(t *testing.T) {
	const clean, want = "site,time,value\n0123,2026-11-02,1.5\nZähler,2026-11-03,2\n", "site|time|value\n0123|2026-11-02|1.5\nZähler|2026-11-03|2"
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := "\xff\xfe"
	for _, c := range clean {
		utf16 += string([]byte{byte(c), byte(c >> 8)})
	}
	for name, text := range map[string]string{
		"clean":            clean,
		"semicolons":       replace(",", ";"),
		"tabs":             replace(",", "\t"),
		"CRLF":             replace("\n", "\r\n"),
		"CR":               replace("\n", "\r"),
		"no last line end": strings.TrimSpace(clean),
		"byte-order mark":  "\ufeff" + clean,
		"UTF-16":           utf16,
		"sep line":         "sep=^\n" + replace(",", "^"),
		"title":            "Meters, \"all\" of them\n\nExported:,2026-12-01,\n,,\n" + clean,
		"padding":          replace(",", " , ", "\n", "   \n", "site", "SITE"),
		"empty rows":       replace("\n", "\n,,\n \n"),
		"formula":          replace("0123", `="0123"`),
		"quoted formula":   replace("0123", `"=""0123"""`),
		"quotes":           `"` + strings.TrimSuffix(replace(",", `", "`, "\n", "\"\n\""), `"`),
		"footer":           clean + ",,\nMade by App v1.4,,\nhttps://example.com/a,,\n",
		"row count":        clean + "(2 rows)\n",
		"joined files":     replace("Zähler", "site,time,value\nZähler"),
	} {
		for _, names := range [][]string{nil, {"site", "Time", "value"}} {
			if got, err := readAll(iotest.OneByteReader(strings.NewReader(text)), Options{Names: names}); got != want || err != nil {
				t.Errorf("%s, with the names %v: got %q, %v", name, names, got, err)
			}
		}
	}
	if got, err := readAll(strings.NewReader(replace("ä", "\xe4")), Options{Encoding: "latin1"}); got != want || err != nil {
		t.Errorf("windows-1252: got %q, %v", got, err)
	}
}

func TestRowsThatLookLikeAFooterOrAHeaderAreKept(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n1,2\n\nnot the end\n3,4\n": "a|b\n1|2\nnot the end|\n3|4",
		"a,b\n1,2\nMain Street,\n":       "a|b\n1|2\nMain Street|",
		"a,b\n1,2\n2026-11-02 10":        "a|b\n1|2\n2026-11-02 10|",
		"a,b\n1,2\nsite one;4\n":         "a|b\n1|2\nsite one;4|",
		"1,2\nn/a,n/a\n3,4\n":            "\n1|2\nn/a|n/a\n3|4",
		"x;1,5\ny;2,5\n":                 "\nx|1,5\ny|2,5",
	} {
		if got, err := readAll(strings.NewReader(text), Options{}); got != want || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestAFaultNamesItsLineAndCause(t *testing.T) {
	text := func(s string, more ...io.Reader) io.Reader {
		return io.MultiReader(append([]io.Reader{strings.NewReader(s)}, more...)...)
	}
	for _, c := range []struct {
		content        io.Reader
		encoding, want string
	}{
		{text(" \n"), "", "the file is empty"},
		{text("a,b\n\"1\n1\",2\n\"3,4\n5,6\n"), "", "line 4: a quote is opened and never closed"},
		{text("a,b\n\"1,2\n\"3\",4\n"), "", "line 2: text follows a closing quote"},
		{text("a,b\n1,2,5\n"), "", "line 2: has more cells than the header"},
		{text("a,b\n1,2\n\xe4,2\n"), "", "line 3: is not text in the encoding UTF-8"},
		{text("\ufeffa,\xe4\n1,2\n"), "", "line 1: is not text in the encoding UTF-8"},
		{text("a,b\n\x81,2\n"), "gbk", "line 2: is not text in the encoding gbk"},
		{text("a\x00,\x00b\x00"), "", "zero bytes"},
		{text("a,b\n"), "klingon", "not an encoding that browsers know"},
		{text("a,b\n1,", endless('x')), "", "line 2: the row is longer than 1 MiB"},
		{text("a,b\n\"", endless('\n')), "", "line 2: the row is longer than 1 MiB"},
		{endless('x'), "", "line 1: the row is longer than 1 MiB"},
		{text("a,b\n1,2\n3,4", iotest.ErrReader(io.ErrUnexpectedEOF)), "", "line 3: reading stopped"},
	} {
		if _, err := readAll(c.content, Options{Encoding: c.encoding}); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestANameThatStandsTwiceIsAnError(t *testing.T) {
	r, err := NewReader(strings.NewReader("time,Value,value \n1,2,3\n"), Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := r.Column("value"); !strings.Contains(fmt.Sprint(err), "columns 2 and 3") {
		t.Errorf("got %v", err)
	}
}

// FuzzSplit writes cells with encoding/csv, and expects them back wherever the text is cut.
func FuzzSplit(f *testing.F) {
	f.Add("a", `b"c`, "d,\ne", 3)
	f.Add("", " x ", "=1", 0)
	f.Fuzz(func(t *testing.T, a, b, c string, cut int) {
		want := []string{a, b, c}
		if all := a + "|" + b + "|" + c; strings.Contains(all, "\r") || strings.Contains(all, `="`) {
			t.Skip()
		}
		var text bytes.Buffer
		if err := csv.NewWriter(&text).WriteAll([][]string{want}); err != nil {
			t.Fatal(err)
		}
		s := newSplitter(',')
		if _, err := s.split(text.Bytes()[:uint(cut)%uint(text.Len())], false); !errors.Is(err, errIncomplete) {
			t.Fatalf("a part of %q gave %v", text.Bytes(), err)
		}
		if n, err := s.split(text.Bytes(), false); err != nil || n != text.Len() || len(s.cells) != len(want) {
			t.Fatalf("%q gave %q, %v", text.Bytes(), s.cells, err)
		}
		for i, cell := range s.cells {
			if string(cell) != strings.TrimSpace(want[i]) {
				t.Fatalf("%q gave %q", text.Bytes(), s.cells)
			}
		}
	})
}

package keyfile

import (
	"bytes"
	"encoding/json"
	"errors"
)

func parseJSON(text []byte, add func(Key) error) error {
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal(text, new(json.RawMessage)), &syntax) {
		return atLine(lineOf(text, max(0, int(syntax.Offset)-1)), errors.New("is not valid JSON, which allows no comments and no comma after the last item; or the file is cut short"))
	}
	w := jsonWalk{add: add, decoder: json.NewDecoder(bytes.NewReader(text))}
	w.decoder.UseNumber() // a number may be too large for a float64
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return atLine(1, errors.New("must be a JSON object; for a plain list of keys, use a CSV file"))
	}
	if err := w.walk(""); err != nil {
		return atLine(lineOf(text, int(w.decoder.InputOffset())), err)
	}
	return nil
}

type jsonWalk struct {
	decoder *json.Decoder
	add     func(Key) error
}

// walk adds the keys of the next value.
func (w jsonWalk) walk(name string) error {
	token, err := w.decoder.Token()
	if err != nil {
		return err
	}
	opening, nested := token.(json.Delim)
	if !nested || opening == '[' && !w.decoder.More() {
		if err := w.add(Key{Name: name}); err != nil || !nested {
			return err
		}
	}
	for i := 0; w.decoder.More(); i++ {
		inner := item(name, i)
		if opening == '{' {
			if token, err = w.decoder.Token(); err != nil {
				return err
			}
			inner = child(name, token.(string))
		}
		if err := CheckName(inner); err != nil {
			return err
		}
		if err := w.walk(inner); err != nil {
			return err
		}
	}
	_, err = w.decoder.Token() // the closing bracket
	return err
}

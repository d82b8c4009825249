package setting

import (
	"fmt"
	"io"
)

// Secret is text that is redacted by fmt, slog and encoders. string(s) is the text itself.
type Secret string

func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return "[redacted]"
}

// Format covers the verbs, such as %#v and %d, that would bypass String.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// MarshalText redacts the secret in JSON, and so in structured logs.
func (s Secret) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Package setting owns the kinds of value that several packages' settings share (sizes,
// secrets, addresses and TLS), and the [Error] that says a setting is wrong. Every such error
// names its key, and a [Secret] is redacted wherever it is printed or logged.
package setting

import "fmt"

// Error says that the configuration is wrong. A command that fails with one exits with status
// 2. Find it with errors.As and a *Error target.
type Error struct {
	Key string // the dotted name, or the file or variable when no one key is at fault
	Err error
}

// Errorf returns a *Error for key. The format may wrap with %w, and must never be
// given a secret.
func Errorf(key, format string, args ...any) error {
	return &Error{Key: key, Err: fmt.Errorf(format, args...)}
}

func (e *Error) Error() string { return e.Key + ": " + e.Err.Error() }

func (e *Error) Unwrap() error { return e.Err }

// Package setting holds the kinds of value that several packages' settings share,
// and the error that says a setting is wrong.
package setting

import "fmt"

// Error is a wrong configuration. Commands exit with status 2 on one; find it with
// errors.As and a *Error target.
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

package rows

import "errors"

// IsLeftOut reports whether an error from a Decoder is for a row that is not loaded, and not at fault.
func IsLeftOut(err error) bool {
	return errors.Is(err, ErrPastCutoff) || errors.Is(err, ErrFiltered) || errors.Is(err, ErrBlank)
}

package consumption

import (
	"fmt"
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/schema"
)

// SuggestionReadings is how many recent readings make a good suggestion.
const SuggestionReadings = 400

// Suggestion is a guess at a series' type, for a person to confirm.
type Suggestion struct {
	// Kind and Every are as in a Type. They are "" if the readings do not tell.
	Kind, Every string
	// Reason says in a full sentence what the guess at Kind rests on.
	Reason string
}

// Suggest guesses a type from the times and values of some readings, oldest first.
func Suggest(times []int64, values []schema.Decimal) Suggestion {
	s := Suggestion{Every: suggestEvery(times)}
	var (
		rises, falls, restarts int
		changes, levels        []float64
	)
	for i := 1; i < len(values); i++ {
		before, after := values[i-1].Float64(), values[i].Float64()
		switch {
		case after == before:
			continue
		case after > before:
			rises++
		case after >= 0 && after < before/4:
			restarts++
		default:
			falls++
		}
		changes, levels = append(changes, math.Abs(after-before)), append(levels, math.Abs(after))
	}
	switch moves := len(changes); {
	case moves < 2:
		s.Reason = "The value has changed too rarely to tell what kind of meter this is."
	case falls+restarts == 0 || 20*(falls+restarts) <= moves && restarts < 2:
		s.Kind, s.Reason = Register, fmt.Sprintf("The value rose in %d of its last %d changes, as a running total does.", rises, moves)
	case 4*restarts <= moves && 4*falls < restarts:
		s.Kind, s.Reason = Counter, "The value rises, and then starts again from about 0."
	case 50*median(changes) < median(levels):
		s.Kind, s.Reason = Net, "The value moves up and down in steps that are small beside it, as a total does that can also run backwards."
	default:
		s.Kind, s.Reason = Interval, "The value moves up and down freely, as the amount used in each interval does."
	}
	return s
}

// usualIntervals are those at which meters tend to report.
var usualIntervals = []string{"1s", "2s", "5s", "10s", "15s", "20s", "30s", "1m", "2m", "3m", "5m", "10m", "15m", "20m", "30m", "1h", "2h", "3h", "4h", "6h", "8h", "12h", "1d", "1mo"}

// suggestEvery returns the usual interval that is within a tenth of the typical time between readings.
func suggestEvery(times []int64) string {
	if len(times) < 2 {
		return ""
	}
	spacings := make([]float64, len(times)-1)
	for i := range spacings {
		spacings[i] = float64(times[i+1] - times[i])
	}
	typical := median(spacings)
	for _, every := range usualIntervals {
		if r, err := (Type{Every: every}).parse(""); err == nil && math.Abs(typical-float64(r.length)) <= float64(r.tolerance) {
			return every
		}
	}
	return ""
}

func median(numbers []float64) float64 {
	slices.Sort(numbers)
	return numbers[(len(numbers)-1)/2]
}

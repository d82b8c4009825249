package report

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

func TestAPageIsTheStartOfTheWholeList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var rows []Row
	for _, i := range random.Perm(300) {
		rows = append(rows, Row{
			Key: fmt.Sprint(i), Groups: []string{fmt.Sprint(random.IntN(5))}, State: []State{Active, Unused, New}[i%3],
			Count: usage.CountOf(random.Uint64N(9)), LastUsed: calendar.Day(random.IntN(9)),
		})
	}
	for _, order := range Sorts {
		view := View{States: []State{Active, New}, Sort: order}
		whole, _ := view.Apply(rows, 0)
		for _, top := range []int{1, 2, 25, 100, 199, 200, 999} {
			if got, selected := view.Apply(rows, top); selected != 200 || !reflect.DeepEqual(got, whole[:min(top, 200)]) {
				t.Errorf("by %s, the first %d of %d are not those of the whole list", order, top, selected)
			}
		}
	}
}

package usage

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestNamesAndTheirSnapshotsEachBehaveLikeAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	all, models := []*names{{}}, []map[string]int{{}}
	for range 5000 {
		i, name := random.IntN(len(all)), strconv.Itoa(random.IntN(300))
		want, known := models[i][name]
		if !known {
			want = -1
		}
		if got := all[i].find(name); got != want {
			t.Fatalf("%q has the number %d, want %d", name, got, want)
		}
		if !known {
			models[i][name] = len(models[i])
		}
		if got := all[i].add(name); got != models[i][name] || all[i].at(got) != name {
			t.Fatalf("%q was added as %d, which is %q, want %d", name, got, all[i].at(got), models[i][name])
		}
		if random.IntN(100) == 0 {
			all, models = append(all, new(all[i].snapshot())), append(models, maps.Clone(models[i]))
		}
	}
}

package ingest

import "testing"

func TestAPartitionReachesThePresentOnlyAtItsEnd(t *testing.T) {
	r := reach{end: 10, asked: 9000}
	for _, batch := range []struct {
		stamps     []int64
		next, want int64
	}{
		{[]int64{300, 100, 8000}, 3, 100},
		{nil, 3, 0},
		{[]int64{400}, 9, 400},
		{[]int64{500}, 10, 9000},
	} {
		for _, stamp := range batch.stamps {
			r.observe(stamp)
		}
		if got := r.endBatch(batch.next); got != batch.want {
			t.Errorf("%+v: got %d", batch, got)
		}
	}
}

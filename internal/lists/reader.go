package lists

import (
	"context"
	"fmt"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/element"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

// keptShapes bounds the cache, since a producer may put its data in its names.
const keptShapes = 4096

// Reader finds series and reads their slots. It is safe for concurrent use.
// Every command it sends names one key, so it runs on a cluster as it is.
type Reader struct {
	client redis.UniversalClient
	layout *layout.Layout

	mutex  sync.RWMutex
	shapes map[element.ShapeID]*element.Shape
}

// NewReader does no I/O.
func NewReader(client redis.UniversalClient, l *layout.Layout) *Reader {
	return &Reader{client: client, layout: l, shapes: map[element.ShapeID]*element.Shape{}}
}

func (r *Reader) keysOf(series string) keys {
	return keysOf(r.layout, r.layout.ShardOf([]byte(series)))
}

// shape returns the shape with an ID. The ID is its hash, so a copy is never stale.
func (r *Reader) shape(ctx context.Context, k keys, id element.ShapeID) (*element.Shape, error) {
	r.mutex.RLock()
	shape := r.shapes[id]
	r.mutex.RUnlock()
	if shape != nil {
		return shape, nil
	}
	p := r.client.Pipeline()
	get := p.HGet(ctx, k.shapes(), string(id[:]))
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	shape, err := element.ParseShape(get.Val())
	if err != nil || element.ShapeIDOf([]byte(get.Val())) != id {
		return nil, fmt.Errorf("%w: the names of its values are missing from %q", element.ErrDamaged, k.shapes())
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.shapes) >= keptShapes {
		clear(r.shapes)
	}
	r.shapes[id] = shape
	return shape, nil
}

package readings

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// keptShapes bounds the cache, since a producer may put its data in its names.
const keptShapes = 4096

// Reader finds series and reads their slots. It is safe for concurrent use.
type Reader struct {
	client redis.UniversalClient
	layout *format.Layout
	// appFormat chooses the cheaper way to read. No result depends on it.
	appFormat func() int

	// deniedPlain says that Redis's ACL has refused the commands of plain.go.
	deniedPlain atomic.Bool

	mutex  sync.RWMutex
	shapes map[format.ShapeID]*format.Shape
}

// NewReader does no I/O. appFormat returns the format in which the app was last found.
func NewReader(client redis.UniversalClient, l *format.Layout, appFormat func() int) *Reader {
	return &Reader{client: client, layout: l, appFormat: appFormat, shapes: map[format.ShapeID]*format.Shape{}}
}

func (r *Reader) keysOf(series string) keys {
	return keysOf(r.layout, r.layout.ShardOf(unsafe.Slice(unsafe.StringData(series), len(series)))) // a copy would be allocated
}

// shape returns the shape with an ID. The ID is its hash, so a copy is never stale.
func (r *Reader) shape(ctx context.Context, k keys, id format.ShapeID) (*format.Shape, error) {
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
	shape, err := format.ParseShape(get.Val())
	if err != nil || format.ShapeIDOf([]byte(get.Val())) != id {
		return nil, fmt.Errorf("%w: the names of its values are missing from %q", format.ErrDamaged, k.shapes())
	}
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if len(r.shapes) >= keptShapes {
		clear(r.shapes)
	}
	r.shapes[id] = shape
	return shape, nil
}

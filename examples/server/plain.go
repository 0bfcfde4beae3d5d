package main

import (
	"context"
	"runtime"
	"sync"

	"github.com/tpool/tpool"
)

// plain is the service as it is written without a pool, for comparison: each request calls C on its
// own goroutine, with codecs from a sync.Pool and a mutex around SQLite. It refuses nothing.
type plain struct {
	codecs sync.Pool // of *codec

	mu    sync.Mutex
	store store
}

func newPlain(opts options) (*plain, error) {
	p := &plain{store: store{path: opts.database}}
	return p, p.store.open()
}

func (*plain) admit(ctx context.Context, _ string, work func(context.Context) (int64, error)) (int64, error) {
	return work(ctx)
}

func (*plain) interact(ctx context.Context, work func(context.Context) ([]byte, error)) ([]byte, error) {
	return work(ctx)
}

func (p *plain) compress(ctx context.Context, data []byte) ([]byte, error) {
	c, ok := p.codecs.Get().(*codec)
	if !ok {
		opened, err := openCodec()
		if err != nil {
			return nil, err
		}
		c = &opened
		runtime.AddCleanup(c, codec.close, opened)
	}
	defer p.codecs.Put(c)
	return c.compress(ctx, data)
}

func (p *plain) withStore(_ context.Context, use func(*store) error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.store.db == nil {
		return tpool.ErrClosed
	}
	return use(&p.store)
}

func (p *plain) shutdown(ctx context.Context) error {
	return p.withStore(ctx, func(db *store) error {
		db.close()
		return nil
	})
}

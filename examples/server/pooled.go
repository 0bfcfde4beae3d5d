package main

import (
	"context"
	"errors"

	"github.com/tpool/tpool"
)

// pooled compresses on a pool, with a view for each tenant's uploads, and one of a higher priority for
// interactive requests. SQLite has a lane.
type pooled struct {
	pool    *tpool.Pool
	tenants map[string]*tpool.View
	urgent  *tpool.View
	codecs  *tpool.Bag[codec] // as many as were ever in use at once; a Local would open one per thread
	lane    *tpool.Lane
	store   *store
}

func newPooled(opts options) (_ *pooled, err error) {
	p := &pooled{
		tenants: map[string]*tpool.View{},
		codecs:  tpool.NewBag[codec](),
		store:   &store{path: opts.database},
	}
	if p.pool, err = tpool.New(tpool.Config{Parallelism: opts.parallelism}); err != nil {
		return nil, err
	}
	for _, tenant := range opts.tenants {
		// In flight rather than running: uploads that wait for the database count too, which bounds the threads.
		p.tenants[tenant], err = p.pool.LimitInFlight(opts.inFlight, tpool.WithQueueSize(opts.queueSize))
		if err != nil {
			return nil, errors.Join(err, p.pool.Close())
		}
	}
	p.urgent, err = p.pool.LimitInFlight(opts.inFlight, tpool.WithQueueSize(opts.queueSize), tpool.WithPriority(1))
	if err != nil {
		return nil, errors.Join(err, p.pool.Close())
	}
	p.lane, err = tpool.NewLane(tpool.LaneConfig{
		Thread: tpool.ThreadConfig{Name: "sqlite", OnStart: p.store.open, OnStop: p.store.close},
	})
	if err != nil {
		return nil, errors.Join(err, p.pool.Close())
	}
	return p, nil
}

func (p *pooled) admit(ctx context.Context, tenant string, work func(context.Context) (int64, error)) (int64, error) {
	future, err := tpool.TrySubmit(ctx, p.tenants[tenant], work)
	if err != nil {
		return 0, err
	}
	return future.Wait()
}

func (p *pooled) interact(ctx context.Context, work func(context.Context) ([]byte, error)) ([]byte, error) {
	future, err := tpool.TrySubmit(ctx, p.urgent, work)
	if err != nil {
		return nil, err
	}
	return future.Wait()
}

func (p *pooled) compress(ctx context.Context, data []byte) (_ []byte, err error) {
	c, ok := p.codecs.Take()
	if !ok {
		if c, err = openCodec(); err != nil {
			return nil, err
		}
	}
	defer p.codecs.Add(c)
	return c.compress(ctx, data)
}

// withStore, in a task, is a blocking section: another upload gets the permit meanwhile.
func (p *pooled) withStore(ctx context.Context, use func(*store) error) error {
	return p.lane.Do(ctx, func() error { return use(p.store) })
}

// shutdown closes the lane and the codecs last, because the pool's tasks use them.
func (p *pooled) shutdown(ctx context.Context) error {
	err := errors.Join(p.pool.Shutdown(ctx), p.pool.Close(), p.lane.Close())
	for c, ok := p.codecs.Take(); ok; c, ok = p.codecs.Take() {
		c.close()
	}
	return err
}

//go:build cgo

package tpool

// A Local is a value per thread, such as a C library's context. Each thread of an executor opens
// its own at its first Get, and closes it when it stops, newest first and before OnStop.
type Local[T any] struct {
	key   localKey
	open  func() (T, error)
	close func(T)
}

// localKey is a Local's identity. It has a size so that each has its own address.
type localKey struct{ _ byte }

// localValue is an *opened[T] for some T.
type localValue interface{ close() }

type opened[T any] struct {
	local *Local[T]
	value T
}

func (o *opened[T]) close() {
	if o.local.close != nil {
		o.local.close(o.value)
	}
}

// NewLocal returns a Local whose values come from open. close may be nil.
func NewLocal[T any](open func() (T, error), close func(T)) *Local[T] {
	return &Local[T]{open: open, close: close}
}

// Get returns the calling thread's value, or ErrNoExecutor. After an error from open, the next Get
// tries again. A task keeps its thread, but work that it waits for may run inline and get the same value.
func (l *Local[T]) Get() (value T, err error) {
	h := cWorker()
	if h == 0 {
		return value, ErrNoExecutor
	}
	w := sleepers.Get(h).worker
	if w.threads.anyThread {
		return value, ErrNoExecutor
	}
	if existing, ok := w.locals[&l.key]; ok {
		return existing.(*opened[T]).value, nil
	}
	if l.open == nil {
		return value, errNil("open")
	}
	if value, err = l.open(); err != nil {
		return value, err
	}
	if w.locals == nil {
		w.locals = make(map[*localKey]localValue)
	}
	w.locals[&l.key] = &opened[T]{l, value}
	w.opened = append(w.opened, &l.key)
	return value, nil
}

func (w *worker) closeLocals() {
	for len(w.opened) > 0 {
		key := w.opened[len(w.opened)-1]
		w.opened = w.opened[:len(w.opened)-1]
		w.runHook(func() {
			defer delete(w.locals, key)
			w.locals[key].close()
		})
	}
}

//go:build cgo

package tpool

import (
	"cmp"
	"context"
	"math"
)

const (
	// minLeaves is enough to keep a large machine busy. Beyond its square, a reduction has as many
	// leaves as each has indices, so that neither merges nor the wait for a cancellation grow with n.
	minLeaves = 128
	// maxParts bounds the values that a fine grain keeps at once. Beyond it, a part has several leaves.
	maxParts = 1 << 16
)

// A division cuts n indices into parts, the first few of which are one longer, and those into leaves.
type division struct{ n, parts, size, longer, leaf int }

func divide(n int, g grain) division {
	parts := min(n, max(minLeaves, int(math.Sqrt(float64(n)))))
	if size := n / parts; size >= g.min && (g.max == 0 || size < g.max) {
		return division{n, parts, size, n % parts, size + 1}
	}
	leaf := min(max(n/parts, g.min), cmp.Or(g.max, n), n)
	size := leaf * ((n-1)/leaf/maxParts + 1)
	return division{n, (n-1)/size + 1, size, 0, leaf}
}

func (d division) bounds(part int) (lo, hi int) {
	lo = part*d.size + min(part, d.longer)
	if part < d.longer {
		return lo, lo + d.size + 1
	}
	return lo, lo + min(d.size, d.n-lo)
}

// Reduce merges leaf's results for ranges that cover [0, n), keeping their order. The ranges and
// the shape of the merge depend on n and the grain alone, so a floating-point sum is the same at any
// parallelism. With n 0 it returns the zero value. It notices the end of ctx between ranges.
func Reduce[T any](
	ctx context.Context, ex Executor, n int, leaf func(lo, hi int) T, merge func(a, b T) T, opts ...LoopOption,
) (T, error) {
	var zero T
	e, g, err := checkLoop(ctx, ex, n, leaf != nil && merge != nil, "leaf or merge", opts)
	if err != nil || n == 0 {
		return zero, err
	}
	d := divide(n, g)
	parts := make([]T, d.parts)
	reducePart := func(part int) (err error) {
		lo, end := d.bounds(part)
		hi := lo + min(d.leaf, end-lo)
		for parts[part] = leaf(lo, hi); hi < end && err == nil; err = ctx.Err() {
			lo, hi = hi, hi+min(d.leaf, end-hi)
			parts[part] = merge(parts[part], leaf(lo, hi))
		}
		return err
	}
	// Leaves that were made small may block, so each is open to a free permit.
	partsGrain, body := grain{max: 1}, loopBody{ofIndex: reducePart}
	if g.max == 0 {
		partsGrain, body = grain{}, loopBody{ofRange: func(lo, hi int) {
			for part := lo; part < hi; part++ {
				parts[part] = leaf(d.bounds(part))
			}
		}}
	}
	err = e.Do(ctx, func() error {
		err := e.loop(ctx, len(parts), partsGrain, body)
		// Each round merges neighbours, halving the parts that are left.
		for step := 1; err == nil && step < len(parts); step *= 2 {
			err = For(ctx, e, (len(parts)+step-1)/(2*step), func(lo, hi int) {
				for i := 2 * step * lo; i < 2*step*hi; i += 2 * step {
					parts[i], parts[i+step] = merge(parts[i], parts[i+step]), zero
				}
			})
		}
		return err
	})
	if err != nil {
		return zero, err
	}
	return parts[0], nil
}

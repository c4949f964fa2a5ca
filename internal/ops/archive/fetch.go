package archive

import (
	"context"
	"io"
	"iter"
	"sync"
	"sync/atomic"
)

// readAhead is how many pieces are fetched at once, which hides the distance to the bucket.
const readAhead = 8

type fetched struct {
	listed
	piece
	steps        []byte
	err, listErr error
}

// fetch yields in order the pieces that begin from one index up to another.
func (c chain) fetch(ctx context.Context, from, to uint64) iter.Seq[fetched] {
	return c.ahead(ctx, from, to, func(ctx context.Context, f *fetched) { f.piece, f.steps, f.err = c.load(ctx, f.first) })
}

func (c chain) ahead(ctx context.Context, from, to uint64, get func(context.Context, *fetched)) iter.Seq[fetched] {
	return func(yield func(fetched) bool) {
		var getting sync.WaitGroup
		defer getting.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		var line []chan fetched
		for p, err := range c.pieces(ctx, from) {
			if err != nil {
				yield(fetched{listErr: err})
				return
			} else if p.first > to {
				break
			}
			done := make(chan fetched, 1)
			getting.Go(func() {
				f := fetched{listed: p}
				get(ctx, &f)
				done <- f
			})
			if line = append(line, done); len(line) == readAhead {
				if !yield(<-line[0]) {
					return
				}
				line = line[1:]
			}
		}
		for _, done := range line {
			if !yield(<-done) {
				return
			}
		}
	}
}

// counting adds up what is read.
type counting struct {
	io.Reader
	total *atomic.Int64
}

func (c counting) Read(p []byte) (int, error) {
	n, err := c.Reader.Read(p)
	c.total.Add(int64(n))
	return n, err
}

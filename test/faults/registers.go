package faults

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/paygrid/paygrid/grid"
)

const (
	liveKeys = 8
	// The search for an order doubles with each write that is open or whose outcome is unknown. So a
	// key takes only a few at once, and gives way to a new one before it has many.
	mostOpenWrites    = 3
	mostUnknownWrites = 6
	mostOperations    = 200
)

// registers reads and writes a few keys through one port of all nodes at once.
type registers struct {
	port port
	pace time.Duration // between writes

	mu        sync.Mutex
	live      [liveKeys]register
	written   int // the key of the latest acknowledged write, where a stale read is likeliest to show
	Histories map[string][]operation
}

type register struct {
	generation, open, unknown, operations int
	lastSeen                              int
}

func (w *registers) run(ctx context.Context, s *stage, stop <-chan struct{}) {
	w.Histories = map[string][]operation{}
	var readers sync.WaitGroup
	readers.Go(func() {
		every(w.pace*3/5, stop, func(int) { w.call(ctx, s, operation{Kind: "get"}) })
	})
	every(w.pace, stop, func(number int) {
		w.call(ctx, s, operation{Kind: w.port.writes[rand.IntN(len(w.port.writes))], Value: number + 1})
	})
	readers.Wait()
}

func (w *registers) call(ctx context.Context, s *stage, op operation) {
	index, writes := rand.IntN(liveKeys), op.Kind != "get"
	w.mu.Lock()
	if !writes && rand.IntN(4) > 0 {
		index = w.written
	}
	r := &w.live[index]
	if r.unknown >= mostUnknownWrites || r.operations >= mostOperations {
		*r = register{generation: r.generation + 1}
	}
	if writes && r.open >= mostOpenWrites {
		w.mu.Unlock()
		return
	} else if writes {
		r.open, op.Old = r.open+1, r.lastSeen
	}
	generation := r.generation
	w.mu.Unlock()

	op, err := w.perform(ctx, s, fmt.Sprint(w.port.name, "-", index, "-", generation), op)

	w.mu.Lock()
	defer w.mu.Unlock()
	if r.generation != generation {
		return
	}
	if writes {
		r.open--
	}
	if writes && err == nil {
		w.written = index
	}
	if op.Unknown {
		r.unknown++
	} else if r.operations++; err == nil && op.Value != 0 {
		r.lastSeen = op.Value
	}
}

// mapOf gives some keys a map of their own. It comes into being at their first write, which changes
// the definitions on every node and shard.
func mapOf(key string) string {
	if strings.HasPrefix(key, "key-0-") && len(key) < len("key-0-1000") { // a cluster has room for 1,024 maps
		return key
	}
	return "registers"
}

// perform leaves a write that was reported as not applied out of the history, so a read that
// returns its value has no explanation.
func (w *registers) perform(ctx context.Context, s *stage, key string, op operation) (operation, error) {
	op.Called = time.Now()
	err := s.perform(ctx, w.port, mapOf(key), key, &op)
	op.Returned, op.Unknown = time.Now(), op.Kind != "get" && errors.Is(err, grid.ErrUnknown)
	if err == nil || op.Unknown {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.Histories[key] = append(w.Histories[key], op)
	}
	return op, err
}

// check reads each key once more, so that the last write to it must have lasted to the end.
func (w *registers) check(ctx context.Context, s *stage) (f Finding) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	operations, unknown := 0, 0
	for _, key := range slices.Sorted(maps.Keys(w.Histories)) {
		if !await(ctx, func() bool { _, err := w.perform(ctx, s, key, operation{Kind: "get"}); return err == nil }) {
			f.violated("%s could not be read at the end", key)
		}
		for _, op := range w.Histories[key] {
			if operations++; op.Unknown {
				unknown++
			}
		}
		switch result, info := linearize(w.Histories[key]); result {
		case porcupine.Ok:
		case porcupine.Unknown:
			f.violated("porcupine did not finish with %s", key)
		default:
			page := filepath.Join(s.options.Dir, key+".html")
			if err := porcupine.VisualizePath(registerModel, info, page); err != nil {
				page = err.Error()
			}
			f.violated("the history of %s is not linearizable: %s", key, page)
		}
	}
	if operations == unknown {
		f.violated(showsNothing + "no call was answered")
	}
	f.Summary = fmt.Sprintf("%d operations on %d keys, %d of them writes with an unknown outcome", operations, len(w.Histories), unknown)
	return f
}

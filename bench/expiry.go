package main

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/dev/loadgen"
)

// timeout is how long after the last deadline an expiry still counts as heard.
const timeout = 20 * time.Second

// The figures that the summary and the plots refer to.
const (
	expiryLateness = "Expiry lateness beside 1,000,000 others, p99"
	floodRate      = "100,000 entries with one deadline"
	putsInFlood    = "Puts from that deadline on, p99"
	floodedPuts    = putsInFlood + " against usual"
)

// A vigil notes when each scheduled entry was heard to expire.
type vigil struct {
	deadlines []time.Time
	complete  chan struct{}

	mu       sync.Mutex
	unheard  map[string]time.Time
	lateness []time.Duration
}

func (t *trial) keepVigil(ctx context.Context, deadlines []time.Time) (*vigil, error) {
	v := &vigil{deadlines: deadlines, complete: make(chan struct{}), unheard: map[string]time.Time{}}
	for i, deadline := range deadlines {
		v.unheard[expiring(i).Key] = deadline
	}
	if err := t.schedule(ctx, deadlines, v.hear); err != nil {
		return nil, err
	}
	if over := time.Since(deadlines[0]); over > 0 {
		return nil, fmt.Errorf("storing the entries took until %v after their deadline", over)
	}
	return v, nil
}

func (v *vigil) hear(key string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if deadline, waiting := v.unheard[key]; waiting {
		v.lateness = append(v.lateness, time.Since(deadline))
		if delete(v.unheard, key); len(v.unheard) == 0 {
			close(v.complete)
		}
	}
}

// wait returns how late each entry was, and how many were heard. One that was not counts as late
// by timeout.
func (v *vigil) wait(ctx context.Context) (lateness loadgen.Result, heard int) {
	select {
	case <-v.complete:
	case <-time.After(time.Until(v.deadlines[len(v.deadlines)-1].Add(timeout))):
	case <-ctx.Done():
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	return loadgen.Summarize(0, slices.Concat(v.lateness, slices.Repeat([]time.Duration{timeout}, len(v.unheard)))), len(v.lateness)
}

// measureLateness lets 10,000 entries expire, one after another over two seconds.
func (t *trial) measureLateness(ctx context.Context) error {
	deadlines, first := make([]time.Time, 10_000), time.Now().Add(8*time.Second).Truncate(time.Millisecond)
	for i := range deadlines {
		deadlines[i] = first.Add(time.Duration(i/5) * time.Millisecond)
	}
	v, err := t.keepVigil(ctx, deadlines)
	if err != nil {
		return err
	}
	lateness, heard := v.wait(ctx)
	if t.cluster != nil && lateness.Latency(0) < 0 {
		return fmt.Errorf("an entry expired %v early", -lateness.Latency(0))
	}
	t.record(expiryLateness, "ms", lower, milliseconds(lateness.Latency(0.99)))
	t.record(fmt.Sprintf("Expiries heard within %v", timeout), "of 10,000", higher, float64(heard))
	return nil
}

// measureFlood lets 100,000 entries expire at once, while puts arrive at a fixed rate.
func measureFlood(ctx context.Context, t *trial) error {
	var next int64
	traffic := loadgen.Options{Clients: t.clients, Rate: fixedRate}
	usual, err := t.apply(ctx, put, traffic, 0, &next)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(t.notice)
	v, err := t.keepVigil(ctx, slices.Repeat([]time.Time{deadline}, 100_000))
	if err != nil {
		return err
	}
	time.Sleep(time.Until(deadline))
	traffic.Duration, traffic.First = t.duration, next
	during, err := t.run(ctx, put, traffic, 0)
	if err != nil {
		return err
	}
	lateness, heard := v.wait(ctx)
	t.record(floodRate, "heard per second", higher, float64(heard)/lateness.Latency(1).Seconds())
	t.record("Puts before that deadline, p99", "ms", lower, milliseconds(usual.Latency(0.99)))
	t.record(putsInFlood, "ms", lower, milliseconds(during.Latency(0.99)))
	t.record(floodedPuts, "times", lower, float64(during.Latency(0.99))/float64(usual.Latency(0.99)))
	return nil
}

package main

import (
	"context"
	"fmt"
	"time"

	"github.com/paygrid/paygrid/internal/dev/loadgen"
)

const (
	ttl = time.Hour
	// fixedRate is one that every system can keep up with.
	fixedRate = 1000
	// crowd is enough clients that their round trips do not bound the rate between zones.
	crowd    = 512
	mebibyte = 1 << 20
)

// The figures that the summary and the plots refer to.
const (
	puts        = "Put with a TTL"
	onePut      = "One client's put, median"
	steadyPuts  = "Put at 1,000 a second, p99"
	gets        = "Get"
	cycles      = "Payment cycle"
	cards       = "Whole card payment over HTTP"
	acrossZones = ", across zones"
)

var crowdedPuts = fmt.Sprintf("Put by %d clients", crowd)

// A cost is a run with what it took of the servers, for each operation.
type cost struct {
	loadgen.Result
	cpu, sent float64 // microseconds and bytes; 0 where the machine does not tell
}

// apply runs a work for the usual time, after a warm-up. Payment numbers start at *next, and move it on.
func (t *trial) apply(ctx context.Context, w work, options loadgen.Options, stored int64, next *int64) (c cost, err error) {
	warmUp := t.warmUp
	if t.warm[w] {
		warmUp = 200 * time.Millisecond
	}
	t.warm[w] = true
	for _, options.Duration = range []time.Duration{warmUp, t.duration} {
		before, _ := t.site.Usage()
		options.First = *next
		if c.Result, err = t.run(ctx, w, options, stored); err != nil {
			return c, fmt.Errorf("%s: %w", w, err)
		}
		after, _ := t.site.Usage()
		operations := float64(c.Operations())
		c.cpu, c.sent = (after.CPU-before.CPU)*1e6/operations, float64(after.Sent-before.Sent)/operations
		*next += int64(operations)
	}
	return c, nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// seed stores payments for gets to read, and returns their number.
func (t *trial) seed(ctx context.Context) (int64, error) {
	result, err := t.run(ctx, put, loadgen.Options{Clients: t.clients, Duration: time.Second}, 0)
	return int64(result.Operations()), err
}

func measureRates(ctx context.Context, t *trial) error {
	if idle, err := t.site.Usage(); err == nil && t.figures.MatchString("Idle") {
		t.record("Idle memory per server", "MiB", lower, float64(idle.Resident)/mebibyte/float64(len(t.site.PIDs)))
	}
	all := loadgen.Options{Clients: t.clients}
	return t.measure(ctx, "", []load{
		{puts, put, all},
		{onePut, put, loadgen.Options{Clients: 1}},
		{steadyPuts, put, loadgen.Options{Clients: t.clients, Rate: fixedRate}},
		{gets, get, all},
		{cycles, cycle, all},
		{cards, card, all},
	})
}

// measureZones has the servers a round trip apart, and the clients near all of them.
func measureZones(ctx context.Context, t *trial) error {
	all := loadgen.Options{Clients: t.clients}
	err := t.measure(ctx, acrossZones, []load{
		{puts, put, all},
		{crowdedPuts, put, loadgen.Options{Clients: crowd}},
		{onePut, put, loadgen.Options{Clients: 1}},
		{gets, get, all},
		{cycles, cycle, all},
	})
	if err == nil {
		t.record("Round trip that the relays added, mean", "ms", lower, milliseconds(t.site.RoundTrip()))
	}
	return err
}

// A load is what gives a figure.
type load struct {
	name    string
	work    work
	options loadgen.Options
}

func (t *trial) measure(ctx context.Context, where string, loads []load) error {
	stored, err := t.seed(ctx)
	if err != nil {
		return err
	}
	next := stored
	for _, l := range loads {
		if !t.figures.MatchString(l.name) || l.work == card && t.cluster == nil {
			continue
		}
		switch c, err := t.apply(ctx, l.work, l.options, stored, &next); {
		case err != nil:
			return err
		case l.options.Clients == 1:
			t.record(l.name+where, "ms", lower, milliseconds(c.Latency(0.5)))
		case l.options.Rate > 0:
			t.record(l.name+where, "ms", lower, milliseconds(c.Latency(0.99)))
		default:
			t.record(l.name+where, "per second", higher, c.PerSecond())
			t.record(l.name+where+", servers' CPU", "µs each", lower, c.cpu)
		}
	}
	return nil
}

// measureCosts is for sizing: rates say little while all nodes share one machine.
func measureCosts(ctx context.Context, t *trial) error {
	stored, err := t.seed(ctx)
	if err != nil {
		return err
	}
	next := stored
	for _, w := range []work{put, get, cycle} {
		c, err := t.apply(ctx, w, loadgen.Options{Clients: t.clients}, stored, &next)
		if err != nil {
			return err
		}
		t.record(fmt.Sprintf("CPU of all nodes per %s", w), "µs", lower, c.cpu)
		t.record(fmt.Sprintf("Sent by nodes and client per %s", w), "bytes", lower, c.sent)
	}
	return nil
}

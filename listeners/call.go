package listeners

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/base/wait"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/outbox"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/tracing"
)

const (
	defaultSlowAfter = 10 * time.Second
	// suspectSpread is, per unfinished try, how far apart the repeats of suspects are spread.
	suspectSpread = 100 * time.Millisecond
)

var errExited = errors.New("the handler ended its goroutine without returning")

// A job is what one delivery stands for: an item, or the merged tasks of one key, oldest first.
type job []*outbox.Item

func (j job) newest() *outbox.Item { return j[len(j)-1] }

// A call is one run of a handler, on items of one shard and of different keys.
type call struct {
	ctx          context.Context
	schedule     *schedule
	subscription *catalog.Subscription
	handler      api.Handler
	rank         int
	group        *group // whose worker it holds, in place of one of its rank
	jobs         []job
	suspect      bool
	untaken      bool // it was to be relayed, and no node took it
	freed        bool
}

// work runs the call, and then whichever takes its worker. Growing a new goroutine's stack for each
// would cost a quarter of a short call's time.
func (c *call) work() {
	for c != nil {
		c = c.run()
	}
}

// run holds one of the pool's workers until the handler returns.
func (c *call) run() (next *call) {
	var acks []command.Ack
	failure := errExited
	defer func() {
		if cause := recover(); cause != nil {
			failure = fmt.Errorf("panic: %v", cause)
			p := c.schedule.pool
			p.panicLog.Do(func() { p.logger.Error("a handler panicked", "panic", clip(failure), "stack", string(debug.Stack())) })
		}
		if failure != nil {
			acks = c.judge(failure)
		}
		next = c.finish(acks, !errors.Is(failure, errExited))
	}()
	if !c.suspect || c.noteStart() {
		// Judging calls the methods of the handler's error, which can panic too.
		acks = c.judge(c.invoke())
	}
	failure = nil
	return nil // the deferred function has the last word
}

// noteStart commits that a try begins, and reports whether the handler should run. If not, some
// item was given up, and the others are offered again.
func (c *call) noteStart() bool {
	d := c.schedule.dispatcher
	var starts, deadLetters []command.Ack
	unfinished := 0
	for _, j := range c.jobs {
		for _, item := range j {
			unfinished = max(unfinished, int(item.Starts))
			if ack := startAck(c.subscription, item, 0); ack.Kind == command.DeadLetter {
				deadLetters = append(deadLetters, ack)
			} else {
				starts = append(starts, ack)
			}
		}
	}
	if len(deadLetters) > 0 {
		c.schedule.pool.record(deadLetters)
		_, _ = d.commitAcks(deadLetters) // if the term has ended, the next leader decides the same
		return false
	}
	if unfinished > 1 {
		// Items that only ran beside the one that kills the process get away from it.
		wait.For(d.ctx, rand.N(time.Duration(unfinished)*suspectSpread))
	}
	_, err := d.commitAcks(starts)
	return err == nil
}

func (c *call) invoke() error {
	p, ctx := c.schedule.pool, c.ctx
	if err := ctx.Err(); err != nil {
		return err
	}
	now := c.schedule.dispatcher.log.Now()
	batch := make([]api.Delivery, len(c.jobs))
	for i, j := range c.jobs {
		batch[i] = newDelivery(c.subscription, j)
		p.metrics.waited.Observe(time.Duration(now - j[0].Due).Seconds())
	}
	if c.subscription.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.subscription.Timeout)
		defer cancel()
	}
	failed := true // also by a panic
	if tracer := p.engine.options.Tracer; tracer != nil {
		var end func(bool)
		ctx, end = tracer.Deliver(ctx, c.describe(&batch[0]))
		defer func() { end(failed) }()
	}
	stages, began := new(api.Stages), time.Now()
	err := c.handler(api.WithStages(ctx, stages), batch)
	took := time.Since(began)
	failed = err != nil
	p.metrics.took.Observe(took.Seconds())
	stages.Each(p.metrics.stages.observe)
	if took > cmp.Or(c.subscription.SlowAfter, defaultSlowAfter) {
		p.slowLog.Do(func() {
			p.logger.Warn("a handler was slow", "id", api.FormatID(c.jobs[0].newest().ID), "took", took, "stages", stages.String())
		})
	}
	return err
}

func (c *call) describe(first *api.Delivery) tracing.Delivery {
	d := tracing.Delivery{Subscription: c.schedule.pool.name, Type: first.Type.String(), ID: first.ID, Attempt: first.Attempt}
	for _, j := range c.jobs {
		for _, item := range slices.Backward(j) {
			d.Origins = append(d.Origins, item.Entry.Extra().Trace)
		}
	}
	return d
}

func newDelivery(subscription *catalog.Subscription, j job) api.Delivery {
	item := j.newest()
	delivery := api.Delivery{
		Event: item.Event(), ID: api.FormatID(item.ID), Source: cmp.Or(subscription.Map, subscription.Name),
		Attempt: int(item.Attempts) + 1, Created: time.Unix(0, item.Created), Priority: item.Priority,
	}
	for _, earlier := range j[:len(j)-1] {
		delivery.Merged = append(delivery.Merged, []byte(earlier.Entry.Value()))
	}
	return delivery
}

func (c *call) judge(err error) []command.Ack {
	if errors.Is(err, errRelayLost) {
		c.suspectJobs()
		return nil
	} else if c.untaken = errors.Is(err, errNotTaken); c.untaken {
		return nil
	}
	failures, partly := errors.AsType[api.BatchError](err)
	acks := make([]command.Ack, 0, len(c.jobs))
	for i, j := range c.jobs {
		if partly {
			err = failures[i]
		}
		for _, item := range j {
			ack := judge(c.subscription, item, err)
			if c.suspect {
				ack.Turn++ // past its Start
			}
			acks = append(acks, ack)
		}
	}
	return acks
}

// finish frees the worker at once, and the call's keys when its acks are committed. If this
// goroutine goes on, it returns a call for it to run.
func (c *call) finish(acks []command.Ack, goesOn bool) (next *call) {
	s, p := c.schedule, c.schedule.pool
	if c.group != nil && c.ctx.Err() != nil && len(acks) > 0 && acks[0].Kind != command.Done {
		acks = nil // it was interrupted, which is no fault of the receiver's
	}
	p.mu.Lock()
	if c.group != nil {
		p.finishOfGroup(c, acks)
	} else {
		p.running[c.rank]--
	}
	s.unacked += len(acks)
	c.noteUnspent()
	if goesOn {
		next, _ = p.next()
	}
	if gathering := p.fill(); gathering {
		p.wake()
	}
	p.reviewQuota()
	p.mu.Unlock()

	switch {
	case s.dispatcher.ctx.Err() != nil: // the next leader repeats the call
	case len(acks) == 0:
		c.release(nil)
	default:
		p.record(acks)
		s.dispatcher.submit(acks, c.release)
	}
	return next
}

func (c *call) release(acked command.Result) {
	s := c.schedule
	s.pool.mu.Lock()
	s.unacked -= len(acked)
	for _, j := range c.jobs {
		for _, item := range j {
			s.release(item)
		}
	}
	s.pool.mu.Unlock()
	s.pool.wake()
	s.dispatcher.end(s)
}

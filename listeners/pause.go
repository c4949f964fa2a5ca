package listeners

import (
	"context"
	"time"
)

const (
	// firstGrace is how long a pause holds every subscription before it singles out the slow ones.
	firstGrace = 100 * time.Millisecond
	// groupGrace is how long a pause waits for the calls of groups. Among thousands of receivers one always
	// hangs, and would hold back all the others, and keep the shard from ever moving.
	groupGrace = 500 * time.Millisecond
)

// Pause needs a moment at which no subscription has a call. Holding them all until then would let one
// stuck handler stop every reversal for as long as ctx lasts. So it holds them all only briefly,
// then waits for the slow subscriptions alone, and tries again with more timeout.
func (d *dispatcher) Pause(ctx context.Context) error {
	defer time.AfterFunc(groupGrace, d.interruptGroups).Stop()
	for began, grace := time.Now(), firstGrace; ; grace *= 4 {
		if d.holdAll(); time.Since(began) >= groupGrace { // they may have gone on while another was slow
			d.interruptGroups()
		}
		brief, cancel := context.WithTimeout(ctx, grace)
		err := d.drain(brief, false)
		cancel()
		if err == nil {
			return nil
		}
		if err := d.drain(ctx, true); err != nil {
			d.holdAll()
			return err
		}
	}
}

func (d *dispatcher) Resume() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paused = false
	for _, s := range *d.schedules.Load() {
		s.pool.wake()
	}
}

func (d *dispatcher) interruptible() context.Context {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.groupCalls
}

func (d *dispatcher) interruptGroups() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.interrupt()
	d.groupCalls, d.interrupt = context.WithCancel(d.ctx)
}

func (d *dispatcher) holdAll() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paused = true
	for _, s := range *d.schedules.Load() {
		s.exempt = false
	}
}

// drain waits until the held schedules have no calls. If lenient, each goes on once it has none,
// for as long as another still has.
func (d *dispatcher) drain(ctx context.Context, lenient bool) error {
	for ctx.Err() == nil {
		drained := d.stillDraining(lenient)
		if drained == nil {
			return nil
		}
		select {
		case <-drained:
		case <-ctx.Done():
		case <-d.ctx.Done():
			return nil
		}
	}
	return ctx.Err()
}

func (d *dispatcher) stillDraining(lenient bool) <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	schedules, calls := *d.schedules.Load(), 0
	for _, s := range schedules {
		if !lenient || !s.exempt {
			calls += s.calls
		}
	}
	if calls == 0 {
		return nil
	}
	for _, s := range schedules {
		if lenient && s.calls == 0 && !s.exempt {
			s.exempt = true
			s.pool.wake()
		}
	}
	if d.drained == nil {
		d.drained = make(chan struct{})
	}
	return d.drained
}

func (d *dispatcher) holds(s *schedule) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.paused && !s.exempt
}

// begin counts a call that a pause must wait for, unless a pause holds the schedule.
func (d *dispatcher) begin(s *schedule) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paused && !s.exempt {
		return false
	}
	s.calls++
	return true
}

func (d *dispatcher) end(s *schedule) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if s.calls--; s.calls == 0 && d.drained != nil {
		close(d.drained)
		d.drained = nil
	}
}

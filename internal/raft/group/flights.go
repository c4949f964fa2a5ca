package group

import (
	"sync"

	"github.com/paygrid/paygrid/internal/base/wait"
)

const (
	flightsPerRoundTrip = 4
	maxFlights          = 2 * flightsPerRoundTrip
)

// Flights paces a leader's batches, or its rounds of reads. While a majority is near, one at a time
// is quickest, because whatever arrives meanwhile shares the next one's messages and syncs. When it
// is far, a call would wait out another's round trip before its own, so several are in flight.
type Flights struct {
	group  *Group
	room   chan struct{}
	flying sync.WaitGroup
}

// NewFlights returns Flights for one goroutine to run.
func (g *Group) NewFlights() *Flights {
	return &Flights{group: g, room: make(chan struct{}, maxFlights)}
}

// Run calls await, which waits for a majority, and returns when the next flight is due.
func (f *Flights) Run(await func()) {
	roundTrip := f.group.current.Load().roundTrip()
	if roundTrip < far {
		await()
		return
	}
	f.room <- struct{}{}
	landed := make(chan struct{})
	f.flying.Go(func() {
		await()
		close(landed)
		<-f.room
	})
	wait.Until(f.group.ctx, roundTrip/flightsPerRoundTrip, landed)
}

// Wait returns once none is in flight.
func (f *Flights) Wait() { f.flying.Wait() }

package group

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// far is the round trip from which waiting for the network costs more than smaller batches do.
	far = time.Millisecond

	probeEvery  = 50 * time.Millisecond
	unreachable = 100 * time.Millisecond // stands for a probe that failed
)

// A distance holds the latest round trips to a follower, without its disk or its raft in them.
type distance struct {
	samples [12]time.Duration
	count   int
}

// roundTrip leaves out the time that some probes waited for a busy processor. It is zero until
// there have been enough of them.
func (d *distance) roundTrip() time.Duration { return slices.Min(d.samples[:]) }

// distances are measured only while a leader has work, so an idle group sends no probes.
type distances struct {
	mutex    sync.Mutex
	byID     map[raft.ServerID]*distance
	probed   time.Time
	majority time.Duration // the round trip to the nearest one
	isFar    atomic.Bool
}

// roundTrip returns how long a majority takes to answer.
func (in *instance) roundTrip() time.Duration {
	d := &in.distances
	d.mutex.Lock()
	var probes map[raft.ServerID]*distance
	if time.Since(d.probed) >= probeEvery {
		probes = d.update(in.self(), in.voters())
	}
	roundTrip := d.majority
	d.mutex.Unlock()
	for id, to := range probes {
		sent := time.Now()
		in.requestTerm(id, func(term uint64) {
			d.mutex.Lock()
			defer d.mutex.Unlock()
			sample := time.Since(sent)
			if term == 0 {
				sample = unreachable
			}
			to.samples[to.count%len(to.samples)] = sample
			to.count++
		})
	}
	return roundTrip
}

// update works out the majority's round trip, and returns the voters to probe.
func (d *distances) update(self raft.ServerID, voters []raft.ServerID) map[raft.ServerID]*distance {
	previous, roundTrips := d.byID, []time.Duration{0}
	d.byID, d.probed = map[raft.ServerID]*distance{}, time.Now()
	for _, id := range voters {
		if id == self {
			continue
		}
		if d.byID[id] = previous[id]; d.byID[id] == nil {
			d.byID[id] = new(distance)
		}
		roundTrips = append(roundTrips, d.byID[id].roundTrip())
	}
	slices.Sort(roundTrips)
	d.majority = roundTrips[len(roundTrips)/2]
	d.isFar.Store(d.majority >= far)
	return d.byID
}

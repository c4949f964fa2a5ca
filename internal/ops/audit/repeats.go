package audit

import (
	"fmt"
	"hash/maphash"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// Only its end shows that an action was turned down or told nothing new, and by then it has a record. Past an
// allowance for each token such a record stays briefly, or a caller in a loop would fill the disks for good.
const (
	repeatBurst = 300
	repeatEvery = 10 * time.Second
	briefKeep   = 10 * time.Minute
	maxSeen     = 1 << 16
)

type repeats struct {
	mu         sync.Mutex
	seed       maphash.Seed
	seen       map[uint64]bool          // hashes of what the latest records say
	allowances map[string]*rate.Limiter // by the token's name
}

func newRepeats() *repeats {
	return &repeats{seed: maphash.MakeSeed(), seen: map[uint64]bool{}, allowances: map[string]*rate.Limiter{}}
}

// excess reports whether the record of an action that has ended with a status is past its token's allowance.
func (p *repeats) excess(r *row, status int, now time.Time) bool {
	if len(r.Changes) > 0 {
		return false
	}
	says := maphash.String(p.seed, fmt.Sprintf("%q %q %q %d %q %d", r.Token, r.Action, r.Target, r.Amount, r.Details, status))
	p.mu.Lock()
	defer p.mu.Unlock()
	if turnedDown := status >= http.StatusBadRequest && status < http.StatusInternalServerError; !turnedDown && !p.seen[says] {
		if len(p.seen) >= maxSeen {
			clear(p.seen)
		}
		p.seen[says] = true
		return false
	}
	if p.allowances[r.Token] == nil {
		p.allowances[r.Token] = rate.NewLimiter(rate.Every(repeatEvery), repeatBurst)
	}
	return !p.allowances[r.Token].AllowN(now, 1)
}

package archive

import (
	"time"

	"github.com/paygrid/paygrid/internal/fsm"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// A key of a Bookkeeping map is a chore once it has been written so often, with no longer pauses. What an
// operator causes, such as the few changes to cardpay's list of keys in a rotation, must stay well below that.
const (
	choreWrites = 10
	chorePause  = 10 * time.Minute
	maxChores   = 1024
)

// chores tells the writes that a plugin makes over and over by itself, as to renew a lease, from those that it
// makes once, as to store a secret. Both are in Bookkeeping maps, and only the first can wait.
type chores map[[2]string]chore

type chore struct {
	writes int
	last   int64
}

func (all chores) canWait(record *fsm.Record, c *catalog.Catalog, now int64) bool {
	if record.Entry == nil || !c.Maps[api.BaseMap(record.Name)].Bookkeeping {
		return record.Kind == fsm.CountersRecord
	}
	key := [2]string{record.Name, record.Entry.Key()}
	seen, known := all[key]
	if !known && len(all) >= maxChores {
		clear(all)
	} else if now-seen.last > int64(chorePause) {
		seen.writes = 0
	}
	all[key] = chore{seen.writes + 1, now}
	return seen.writes+1 >= choreWrites
}

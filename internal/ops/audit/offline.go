package audit

import (
	"cmp"
	"crypto/rand"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/kv/api"
)

// BeginOffline is Begin for an action on a stopped node's data folder. The node ships the record once it runs again.
func BeginOffline(dir string, keep time.Duration, record api.AuditRecord) (end func(error) error, _ error) {
	s, _, err := openSpool(dir) // the node tells of damage
	if err != nil {
		return nil, err
	}
	record.ID, record.At, record.Token, record.Outcome = rand.Text(), time.Now().UTC().Truncate(time.Microsecond), byNode, api.AuditUnknown
	r := row{AuditRecord: record, Key: keyBeside(record.Target, record.ID), Keep: cmp.Or(keep, config.DefaultAuditKeep), Open: true}.cleaned()
	save := func() error { return s.add([]row{r}, 2*maxSpool) } // a spool that is full must not stand in the way of its repair
	return func(err error) error {
		r.Outcome, r.Error, _ = outcomeOf(err)
		r.Open = false
		return save()
	}, save()
}

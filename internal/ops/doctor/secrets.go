package doctor

import (
	"maps"
	"slices"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	authorityEnds = "paygrid_authority_expiry_timestamp_seconds"
	keyInUse      = "paygrid_encryption_key_in_use"
	keyIsOld      = "paygrid_encryption_key_old"

	// An authority takes longer to change than a certificate, as every client must hear of it.
	rotateWithin = 90 * 24 * time.Hour
)

// certificates finds those near their end. Nodes that trust different authorities are drift's to find.
func (e *exam) certificates() {
	date := func(ends float64) string { return time.Unix(int64(ends), 0).UTC().Format(time.DateOnly) }
	level := func(ends float64) api.Level {
		if ends <= float64(e.now.Unix()) {
			return api.Problem
		}
		return api.Warning
	}
	authorities := map[string]float64{}
	for n := range e.answering() {
		maps.Copy(authorities, n.Gauges[authorityEnds])
		if ends := n.gauge(certificateEnds); ends > 0 && ends < float64(e.now.Add(renewWithin).Unix()) {
			e.note(level(ends), "paygrid init DIR --renew, copy the files, then paygrid config reload", "the certificate of %s ends on %s", n.Name, date(ends))
		}
	}
	for _, authority := range slices.Sorted(maps.Keys(authorities)) {
		if ends := authorities[authority]; ends < float64(e.now.Add(rotateWithin).Unix()) {
			e.note(api.Warning, "change it, beginning with paygrid init DIR --new-authority; if that is done, drop it", "the authority %q ends on %s", authority, date(ends))
		}
	}
}

// encryptionKeys tells, while any node lists an old key, which data folders still need one.
func (e *exam) encryptionKeys() {
	old, before := map[string]float64{}, len(e.findings)
	for n := range e.answering() {
		maps.Copy(old, n.Gauges[keyIsOld])
	}
	if len(old) == 0 {
		return
	}
	for _, n := range e.nodes {
		if n.vitals == nil || n.Gauges[keyInUse] == nil {
			e.note(api.Warning, "keep security.old_encryption_keys until it has started with the new key", "%s does not say which encryption key it needs", n.Name)
			continue
		}
		for key := range n.Gauges[keyInUse] {
			if old[key] > 0 {
				e.note(api.Warning, "restart it with the new encryption_key, and this one under old_encryption_keys",
					"the data folder of %s still needs the old encryption key %s", n.Name, key)
			}
		}
	}
	if len(e.findings) == before {
		e.note(api.Fine, "", "no data folder needs an old encryption key; only backups and archives that were made with one do")
	}
}

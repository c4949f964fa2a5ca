package doctor

import (
	"strconv"
	"strings"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
)

const (
	archiveLate = 30 * time.Second
	recentGap   = 24 * time.Hour
)

// archive makes one finding of all the shards that have the same fault.
func (e *exam) archive() {
	var faults []api.Finding
	shards, off := map[api.Finding][]string{}, 0
	for _, s := range e.archived {
		if s.State == api.ArchiveOff {
			off++
		}
		if f := e.archiveFault(s); f.Level != api.Fine {
			if shards[f] = append(shards[f], strconv.Itoa(s.Shard)); len(shards[f]) == 1 {
				faults = append(faults, f)
			}
		}
	}
	if off == len(e.archived) {
		e.note(api.Fine, "", "none is set")
		return
	}
	for _, f := range faults {
		e.note(f.Level, f.Advice, "shard %s: %s", strings.Join(shards[f], ", "), f.Detail)
	}
}

func (e *exam) archiveFault(s api.ArchiveShard) api.Finding {
	const look = "paygrid archive status"
	late := seconds(max(s.LagSeconds, s.FailingSeconds)) > archiveLate
	switch {
	case s.State == api.ArchiveOff:
		return api.Finding{Level: api.Problem, Detail: "its leader has no archive.url", Advice: "give every node the same archive section; then: paygrid config reload"}
	case s.State == api.ArchiveFenced || s.State == api.ArchiveRefused || s.State == api.ArchiveFailing && late:
		return api.Finding{Level: api.Problem, Detail: s.Error, Advice: look}
	case s.State == api.ArchiveFailing || s.State == api.ArchiveWaiting && !e.standby:
		return api.Finding{Level: api.Warning, Detail: s.Error, Advice: look}
	case s.State == api.ArchiveUnknown:
		return api.Finding{Level: api.Warning, Detail: "no leader said how its archive is", Advice: look}
	case s.State == api.ArchiveStarting && late:
		return api.Finding{Level: api.Warning, Detail: "its latest writes cannot be restored until a snapshot is uploaded", Advice: look}
	case late:
		return api.Finding{Level: api.Problem, Detail: "the archive is more than " + archiveLate.String() + " behind", Advice: "the way to the bucket is too slow for these writes; see " + look}
	case s.Gaps > 0 && e.now.Sub(s.GapUntil) < recentGap:
		return api.Finding{Level: api.Warning, Detail: "the archive has a gap from the last day, and no time in it can be restored", Advice: look}
	}
	return api.Finding{Level: api.Fine}
}

package archive

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/telemetry/metric"
	"github.com/paygrid/paygrid/internal/transport/mux"
)

const (
	methodStatus mux.Method = 224

	askTimeout  = 2 * time.Second
	spanTimeout = 6 * time.Second
)

var (
	lagSeconds   = metric.Gauge("paygrid_archive_lag_seconds", "Age of the oldest write that a restore would lack, on a shard's leader.", "shard")
	errorSeconds = metric.Gauge("paygrid_archive_error_seconds", "For how long a shard's archive has been failing or refused, or 0.", "shard")
	fencedFlag   = metric.Gauge("paygrid_archive_fenced", "1 once a shard's leader has found that another cluster was promoted in place of this one.", "shard")
	lastGap      = metric.Gauge("paygrid_archive_gap_timestamp_seconds", "When a shard's last gap ended, or 0.", "shard")
	lastSnapshot = metric.Gauge("paygrid_archive_snapshot_timestamp_seconds", "The time of a shard's last snapshot in the archive, or 0.", "shard")
	backlogBytes = metric.Gauge("paygrid_archive_backlog_bytes", "Memory taken by the recent writes that this node keeps for the archive.")
	objectsTotal = metric.Counter("paygrid_archive_objects_total", "Objects that this node has sent to the archive.")
	bytesTotal   = metric.Counter("paygrid_archive_bytes_total", "Their size.")
	errorsTotal  = metric.Counter("paygrid_archive_errors_total", "Failed tries to write or prune the archive.")
	gapsTotal    = metric.Counter("paygrid_archive_gaps_total", "Gaps that this node has recorded.")
)

// Report gives the metrics, while the archive is on.
func (w *Writer) Report(to metric.Scrape) {
	if !w.on.Load() {
		return
	}
	for _, s := range w.led() {
		shard := strconv.Itoa(s.Shard)
		lagSeconds.Report(to, s.LagSeconds, shard)
		errorSeconds.Report(to, s.FailingSeconds, shard)
		fencedFlag.Report(to, metric.Flag(s.State == api.ArchiveFenced), shard)
		lastGap.Report(to, float64(max(s.GapUntil.Unix(), 0)), shard)
		lastSnapshot.Report(to, float64(max(s.Snapshot.Unix(), 0)), shard)
	}
	var held int64
	for id := range w.backlogs {
		if b := w.backlogs[id].Load(); b != nil {
			held += b.size.Load()
		}
	}
	backlogBytes.Report(to, float64(held))
	objectsTotal.Report(to, float64(w.objects.Load()))
	bytesTotal.Report(to, float64(w.bytes.Load()))
	errorsTotal.Report(to, float64(w.failures.Load()))
	gapsTotal.Report(to, float64(w.gaps.Load()))
}

// An account is what a leader tells of its shard.
type account struct {
	api.ArchiveShard
	History History `json:"history"`
}

// against returns the shard's status. Two leaders that have found the same history with two beginnings are not at one
// place, as when each node has a local folder of that name. Neither can tell by itself.
func (a account) against(other account, now time.Time) api.ArchiveShard {
	if a.State == api.ArchiveWriting && a.History.folder() == other.History.folder() && !a.History.Begun.Equal(other.History.Begun) {
		a.FailingSeconds = max(min(now.Sub(a.History.Begun), now.Sub(other.History.Begun)), 0).Seconds()
		a.State, a.Error = api.ArchiveFailing, fmt.Sprintf("%s does not see the objects that %s writes for shard %d, so nothing can be restored: "+
			"archive.url must be one place for all nodes, and a folder one mount that they share", a.Leader, other.Leader, other.Shard)
	}
	return a.ArchiveShard
}

func (w *Writer) led() (shards []account) {
	for id := range w.backlogs {
		if b := w.backlogs[id].Load(); b != nil {
			if l := b.leader.Load(); l != nil && l.term.Err() == nil {
				shards = append(shards, l.status())
			}
		}
	}
	return shards
}

func (w *Writer) answerStatus(context.Context, string, []byte) ([]byte, error) {
	return json.Marshal(w.led())
}

// Shards asks the nodes about the shards that they lead. It makes no request to the bucket.
func (w *Writer) Shards(ctx context.Context) []api.ArchiveShard {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	members := w.Cluster.Members()
	answers := make([][]account, len(members))
	var calls sync.WaitGroup
	for i, member := range members {
		calls.Go(func() {
			reply, err := w.Cluster.Mux().Call(ctx, member.ID, methodStatus, nil)
			if err != nil || json.Unmarshal(reply, &answers[i]) != nil {
				answers[i] = nil // its shards are unknown
			}
		})
	}
	calls.Wait()
	shards := make([]api.ArchiveShard, w.Cluster.Shards())
	for id := range shards {
		if shards[id] = (api.ArchiveShard{Shard: id, State: api.ArchiveUnknown}); !w.on.Load() {
			shards[id].State = api.ArchiveOff
		}
	}
	accounts := slices.Concat(answers...)
	first := slices.IndexFunc(accounts, func(a account) bool { return a.Shard == 0 })
	for _, a := range accounts {
		if a.Shard >= 0 && a.Shard < len(shards) {
			shards[a.Shard] = a.against(accounts[max(first, 0)], w.Clock.Wall())
		}
	}
	return shards
}

// Status is Shards, and the span that the bucket shows.
func (w *Writer) Status(ctx context.Context) api.ArchiveStatus {
	p := w.place.Load()
	status := api.ArchiveStatus{URL: p.URL, Shards: w.Shards(ctx)}
	if p.bucket == nil {
		return status
	}
	ctx, cancel := context.WithTimeout(ctx, spanTimeout)
	defer cancel()
	a := newArchive(p.bucket, w.Keys)
	span, err := a.Span(ctx)
	if status.Keep = inDays(p.Keep); err != nil {
		status.Error = err.Error()
	} else if a.ClusterID() != w.Cluster.ID() {
		status.Error = "the archive there is that of cluster " + a.ClusterID()
	} else {
		status.ArchiveSpan = span
	}
	return status
}

func inDays(d time.Duration) string {
	const day = 24 * time.Hour
	if d%day != 0 {
		return d.String()
	}
	return strconv.Itoa(int(d/day)) + "d"
}

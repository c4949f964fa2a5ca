package fsm

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestTheAuditTrailIsOnDiskAndItsEndedRecordsStay(t *testing.T) {
	f, random := newFamily(t), rand.New(rand.NewPCG(1, 1))
	if f.shards[0][1].maps[api.AuditMap] != nil {
		t.Fatal("a shard has the map before its first record")
	}
	const records = 40
	putAll := func(outcome, tag string, want command.Status) {
		t.Helper()
		for i := range records {
			op := command.Op{Kind: command.Put, Target: api.AuditMap, Key: fmt.Sprint(i), Value: fmt.Appendf(nil, `{"t":%d,"outcome":%q}`, i, outcome), Tag: tag}
			if got := f.write(command.Request{Ops: []command.Op{op}}, len(f.tables)-1); got[0].Status != want {
				t.Fatalf("a record with the outcome %s got %+v", outcome, got)
			}
		}
	}
	putAll("unknown", api.AuditOpen, command.OK)
	freeze(t, f.shards[0][1])
	putAll("ok", "", command.OK)
	if freeze(t, f.shards[0][1]); f.shards[0][1].maps[api.AuditMap].entries.WarmLen() != 0 {
		t.Error("the records stay in memory")
	}
	f.split(random)
	f.tidy(random)
	putAll("unknown", api.AuditOpen, command.ConditionFailed)

	// A load that clears the shards leaves the trail.
	f.catalog.Source, f.catalog.Restoring = &catalog.Source{Run: 1, Clear: true}, "x"
	f.catalog.Version++
	f.publish()
	found := 0
	for shard, replicas := range f.shards {
		var snapshot strings.Builder
		must.OK(t, replicas[1].Snapshot().Encode(&snapshot))
		trail := must.Get(Restore(shard, strings.NewReader(snapshot.String()), new(fakeDisk))).maps[api.AuditMap]
		if found += trail.entries.Len(); trail.definition.Storage != "disk" || strings.Contains(snapshot.String(), "unknown") {
			t.Errorf("shard %d came back with %+v from %q", shard, trail.definition, &snapshot)
		}
	}
	if found != records {
		t.Errorf("%d records are left of %d", found, records)
	}
}

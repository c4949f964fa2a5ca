package faults

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

var sabotaging = flag.Bool("sabotage", false, "run TestSabotage")

// A patch replaces the one place at which a file has some text. It exists only in an overlay for
// "go build", so the product has no switch that breaks it.
type patch struct{ file, old, new string }

// The first four are harmless until a fault strikes.
var sabotages = map[string]struct {
	patches  []patch
	kind     string
	faults   int
	shards   int
	caughtBy []string
}{
	"the log is synced only now and then": {
		patches: []patch{
			{"internal/raft/wal/commit.go", "err = active.file.Sync()", `if n := s.Commits(); n > 100 && n%300 > 0 {
				s.synced.Store(end)
				s.commits.Add(1)
				return nil
				}
				err = active.file.Sync()`},
			// Without these the log would have gaps, and a node would refuse to start before any check saw a loss.
			{"internal/raft/wal/upkeep.go", "spare.start = position", "spare.start = position\nfor _, g := range s.allSegments() {\n_ = g.file.Sync()\n}"},
			{"internal/raft/wal/collect.go", "err := s.manifest.save(", "_ = s.active().file.Sync()\nerr := s.manifest.save("},
		},
		kind: "power-loss", faults: 3, caughtBy: []string{"keys", "expiry", "cards"},
	},
	"a leader reads without asking its followers": {
		patches: []patch{{"internal/raft/group/confirm.go", "term uint64) error {\n", "term uint64) error {\nif term > 0 {\nreturn nil\n}\n"}},
		kind:    "fade", faults: 12, caughtBy: []string{"keys"},
	},
	"a new leader drops the outbox that it inherits": {
		patches: []patch{{"listeners/dispatcher.go", "items.Len(name); waiting > 0", "items.Len(name); waiting < 0"}},
		kind:    "kill", faults: 8, caughtBy: []string{"expiry", "queue"},
	},
	"a shard takes writes for the slots that it has given away": {
		patches: []patch{{"internal/fsm/split.go", "!has || !s.slots.Has(slot)", "!has || slot < 0"}},
		kind:    "grow", faults: 8, shards: 1, caughtBy: []string{"expiry"},
	},
	"a final capture does not depend on its hold's deadline": {
		patches: []patch{
			{"plugins/cardpay/hold.go", "r.enter(confirmed, s.now(), \"\")\n\t\tdeadlines.Remove(r.ID, grid.IfPresent())", "r.enter(confirmed, s.now(), \"\")\ndeadlines.Remove(r.ID)"},
			// Without this the record would stop a late capture of a hold that had been confirmed.
			{"plugins/cardpay/reverse.go", "case r.Status == held, r.Verify:", "case r.Status == held && len(r.Captures) > 0, r.Verify:"},
		},
		kind: "delay", faults: 5, caughtBy: []string{"holds"},
	},
	"the state machine is early, lax and impure": {
		patches: []patch{
			{"internal/fsm/expiry.go", "life.hard = now + op.TTL", "life.hard = now + op.TTL*9/10"},
			{"internal/fsm/limit.go", "more <= uint64(l.maximum(value))", "more <= uint64(l.maximum(value))+1"},
			{"internal/kv/shard/replica.go", "r.applied = entry.Index", `r.applied = entry.Index
				_, _ = r.state.Apply(&command.Batch{Now: batch.Now + int64(r.set.options.Clock.Monotonic()%1000)})`},
		},
		kind: "delay", faults: 5, caughtBy: []string{"expiry", "cards", "limits", "replicas"},
	},
}

func TestSabotage(t *testing.T) {
	if !*sabotaging {
		t.Skip("run by make sabotage")
	}
	for name, sabotage := range sabotages {
		t.Run(name, func(t *testing.T) {
			binary, err := localcluster.Build(t.Context(), t.TempDir(), "-overlay", overlay(t, sabotage.patches))
			if err != nil {
				t.Fatal(err)
			}
			// Which check's calls meet a fault is luck, the more so on a busy machine.
			blind := slices.Clone(sabotage.caughtBy)
			for seed := uint64(1); seed <= 4 && len(blind) > 0; seed++ {
				report := run(t, Options{Binary: binary, Seed: seed, Setup: Setup{Shards: sabotage.shards}, Faults: sabotage.faults, Kinds: []string{sabotage.kind}})
				blind = slices.DeleteFunc(blind, func(check string) bool {
					return slices.ContainsFunc(report.Findings[check].Violations, func(v string) bool { return !strings.HasPrefix(v, showsNothing) })
				})
			}
			if len(blind) > 0 {
				t.Errorf("the checks %q noticed nothing", blind)
			}
		})
	}
}

func TestTheSabotagePatchesStillFit(t *testing.T) {
	for _, sabotage := range sabotages {
		overlay(t, sabotage.patches)
	}
}

// overlay returns the path of a file for "go build -overlay".
func overlay(t *testing.T, patches []patch) string {
	dir, replace := t.TempDir(), map[string]string{}
	for i, p := range patches {
		original, err := filepath.Abs(filepath.Join("..", "..", p.file))
		must.OK(t, err)
		source, err := os.ReadFile(original)
		must.OK(t, err)
		if count := strings.Count(string(source), p.old); count != 1 {
			t.Fatalf("%s has %q %d times: fit the patch to the code, and run make sabotage", p.file, p.old, count)
		}
		replace[original] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		must.OK(t, os.WriteFile(replace[original], []byte(strings.Replace(string(source), p.old, p.new, 1)), 0o600))
	}
	description, err := json.Marshal(map[string]any{"Replace": replace})
	must.OK(t, err)
	must.OK(t, os.WriteFile(filepath.Join(dir, "overlay.json"), description, 0o600))
	return filepath.Join(dir, "overlay.json")
}

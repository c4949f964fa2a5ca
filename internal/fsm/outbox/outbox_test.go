package outbox

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/wire"
	"github.com/paygrid/paygrid/internal/fsm/catalog"
	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/fsm/table"
	"github.com/paygrid/paygrid/internal/kv/api"
)

const now = 100

var hourly = config.Periodic{Name: "report", Every: time.Hour}

// holding returns an outbox whose queue q has tasks with these IDs.
func holding(ids ...uint64) *Outbox {
	o := New()
	o.Define(map[string]catalog.Subscription{"q": {Queue: config.Queue{Delivery: config.Delivery{MaxPending: 10}, Periodic: []config.Periodic{hourly}}}})
	for _, id := range ids {
		o.Add("q", NewTask(&command.Op{Key: "k", Value: []byte("v")}, id, 0, ""))
	}
	return o
}

func describe(o *Outbox) string {
	var items []string
	for _, dead := range []bool{false, true} {
		for item := range o.Items("q", dead) {
			items = append(items, fmt.Sprintf("%d: dead=%v attempts=%d due=%d", item.ID, dead, item.Attempts, item.Due))
		}
	}
	return strings.Join(items, "; ")
}

func TestEachAckLeavesItsMarkAndCountsOnce(t *testing.T) {
	for kind, want := range map[command.AckKind]string{
		command.Done:       "",
		command.Failed:     "1: dead=false attempts=1 due=105",
		command.Postpone:   "1: dead=false attempts=0 due=105",
		command.Start:      "1: dead=false attempts=0 due=105",
		command.DeadLetter: "1: dead=true attempts=1 due=105",
	} {
		o, ack := holding(1), command.Ack{Subscription: "q", ID: 1, Kind: kind, Turn: 1, Delay: 5}
		if first, repeat := o.Ack(&ack, now), o.Ack(&ack, now+1); first != 1 || repeat != 0 || describe(o) != want {
			t.Errorf("kind %d changed %d items, then %d, and left %q", kind, first, repeat, describe(o))
		}
	}
}

func TestAnExtendedLeaseKeepsItsReceipt(t *testing.T) {
	o := holding(1)
	o.Ack(&command.Ack{Subscription: "q", ID: 1, Kind: command.Extend, Turn: 1, Delay: 5}, now)
	if o.Ack(&command.Ack{Subscription: "q", ID: 1, Kind: command.Done, Turn: 1}, now) != 1 {
		t.Fatal(describe(o))
	}
}

func TestDeadLettersComeBackAfreshOrGoAndGiveBackTheirBytes(t *testing.T) {
	o := holding(1, 2, 3)
	for id := range uint64(3) {
		o.Ack(&command.Ack{Subscription: "q", ID: id + 1, Kind: command.DeadLetter, Error: "no"}, now)
	}
	o.Ack(&command.Ack{Subscription: "q", ID: 2, Kind: command.Revive}, now)
	if dropped := o.Ack(&command.Ack{Subscription: "q", Kind: command.Discard}, now); dropped != 2 || describe(o) != "2: dead=false attempts=0 due=100" {
		t.Fatalf("dropped %d, and left %q", dropped, describe(o))
	}
	if o.Define(nil); o.Bytes() != 0 {
		t.Fatalf("an empty outbox counts %d bytes", o.Bytes())
	}
}

func TestAGroupsSizeFollowsItsItemsThroughASplit(t *testing.T) {
	o := New()
	o.Define(map[string]catalog.Subscription{"q": {Queue: config.Queue{Groups: config.Groups{Concurrency: 1, MaxPending: 9}}}})
	for i, key := range []string{"{1}a", "{2}a", "{3}a", "{4}a", "{5}b"} {
		o.Add("q", NewTask(&command.Op{Key: key}, uint64(i+1), 0, ""))
	}
	for i, kind := range []command.AckKind{command.Done, command.Failed, command.DeadLetter} {
		o.Ack(&command.Ack{Subscription: "q", ID: uint64(i + 1), Kind: kind}, now)
	}
	whole := o.GroupLen("q", "a")
	other := o.Split(func(_ string, item *Item) bool { return item.ID > 3 })
	if got := fmt.Sprint(whole, o.GroupLen("q", "a"), o.GroupLen("q", "b"), other.GroupLen("q", "a"), other.GroupLen("q", "b")); got != "3 2 0 1 1" {
		t.Fatal(got)
	}
}

func TestACopyStaysAsItWas(t *testing.T) {
	o := holding(1, 2)
	copied, before := o.Copy(), describe(o)
	o.Ack(&command.Ack{Subscription: "q", ID: 1, Kind: command.Done}, now)
	o.Ack(&command.Ack{Subscription: "q", ID: 2, Kind: command.Failed}, now)
	if describe(copied) != before {
		t.Fatal(describe(copied))
	}
}

func TestAPeriodicTaskIsAddedOnceForATimeAndNeverPilesUp(t *testing.T) {
	o, last := holding(), uint64(0)
	for _, step := range []struct{ at, waiting int }{{1, 0}, {2, 1}, {2, 1}, {1, 1}, {3, 2}, {4, 2}} {
		o.Tick(&command.Ack{Subscription: "q", ID: PeriodicID(&hourly), Delay: int64(step.at)}, now, func() uint64 { last++; return last }, nil)
		if waiting, _ := o.Len("q"); waiting != step.waiting {
			t.Fatalf("%d tasks wait after %+v", waiting, step)
		}
	}
}

func TestAnItemSurvivesItsEncoding(t *testing.T) {
	entry := table.NewEntry("k", "new", table.Extra{MaxIdle: 3, HardDeadline: 4, Tag: "tag", Trace: "trace"})
	entry.Version, entry.Deadline = 1, 2
	item := &Item{
		ID: 5, Entry: entry, Old: table.NewEntry("k", "old", table.Extra{}), Error: "no",
		Created: 6, Due: 7, Turn: 8, Attempts: 9, Starts: 10, Type: api.Updated, Priority: command.Low,
	}
	var w wire.Writer
	item.Encode(&w)
	r := wire.NewReader(w.Buffer)
	if decoded := DecodeItem(r); r.Close() != nil || !reflect.DeepEqual(decoded, item) ||
		!reflect.DeepEqual(decoded.Event(), item.Event()) || decoded.Entry.Extra() != entry.Extra() {
		t.Fatalf("got %+v", decoded)
	}
}

package catalog

import (
	"bytes"
	"errors"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/format"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// declareAs declares what a version of the plugin p does, and returns the three answers.
func declareAs(c *Catalog, version, highest int) []error {
	d := Declarer{c, Author{"p", version}, highest}
	listener := func(name string) config.Listener {
		return config.Listener{Name: name, On: []string{"added"}, Delivery: config.Delivery{Handler: name, Concurrency: version}}
	}
	m := config.Map{Limits: []config.Limit{{Max: version}}}
	if version >= 2 {
		m.Listeners = []config.Listener{listener("new")}
	}
	return []error{d.Map("m", m), d.Queue("q", config.Queue{Rate: float64(version)}), d.Listener("m", listener("both"))}
}

func declaredBy(t *testing.T, version int) *Catalog {
	c := New(1)
	c.Format = format.V2
	must.OK(t, declareAs(c, version, version)...)
	return c
}

func TestANewerVersionsDeclarationsStandUntilItIsGone(t *testing.T) {
	c := declaredBy(t, 3)
	newest := c.Encode()
	for _, highest := range []int{3, 2} {
		for _, err := range declareAs(c, 1, highest) {
			if !errors.Is(err, ErrSuperseded) || !bytes.Equal(c.Encode(), newest) {
				t.Fatalf("version 1 beside %d: %v, %s", highest, err, c.Encode())
			}
		}
	}
	must.OK(t, declareAs(c, 1, 1)...)
	subscriptions := c.Subscriptions()
	if c.Maps["m"].Limits[0].Max != 1 || subscriptions["q"].Rate != 1 || subscriptions["m/both"].Concurrency != 1 {
		t.Errorf("version 1 alone left %s", c.Encode())
	}
	if author, attached := c.Maps["m"].Attacher("new"); !attached || author != (Author{"p", 3}) {
		t.Errorf("the newer listener, and its events, are not kept: %s", c.Encode())
	}
	must.OK(t, c.Detach("m/new"))
	if want := declaredBy(t, 1).Encode(); !bytes.Equal(c.Encode(), want) {
		t.Errorf("the way back ends at %s, want %s", c.Encode(), want)
	}
}

func TestFormat1StoresNoVersion(t *testing.T) {
	c := New(1)
	must.OK(t, declareAs(c, 2, 2)...)
	d := Declarer{c, Author{"p", 2}, 2}
	if data := c.Encode(); bytes.Contains(data, []byte("version")) || d.Replaces(c.Maps["m"].Author()) {
		t.Fatalf("the first release would drop a part of %s", data)
	}
	if c.Format = format.V2; !d.Replaces(c.Maps["m"].Author()) {
		t.Error("the version is not stored once the format has risen")
	}
}

func TestANewVersionThatDeclaresTheSameKeepsWhatWasSetLive(t *testing.T) {
	c := declaredBy(t, 1)
	must.OK(t, c.SetLimit("m", "total", "", 50))
	backup := must.Get(Decode(0, c.Encode())).Maps["m"]
	must.OK(t, Declarer{c, Author{"p", 2}, 2}.Map("m", config.Map{Limits: []config.Limit{{Max: 1}}}))
	if m := c.Maps["m"]; m.Limits[0].Max != 50 || m.OwnerVersion != 2 {
		t.Errorf("after the upgrade: %+v", m)
	}
	must.OK(t, c.SetLimit("m", "total", "", 7))
	if m := backup.Restored(c.Maps["m"]); m.Limits[0].Max != 50 || m.OwnerVersion != 2 {
		t.Errorf("after a restore: %+v", m)
	}
}

func TestARestoreKeepsTheClustersVersionAndEveryListener(t *testing.T) {
	for _, versions := range [][2]int{{1, 2}, {2, 1}} {
		backup, running := versions[0], versions[1]
		m := declaredBy(t, backup).Maps["m"].Restored(declaredBy(t, running).Maps["m"])
		_, removable := m.Attacher("new")
		if m.OwnerVersion != running || m.Limits[0].Max != running || m.AttachedBy["both"].Version != running ||
			len(m.AllListeners()) != 2 || removable != (running == 1) {
			t.Errorf("version %d restored under %d: %+v", backup, running, m)
		}
	}
}

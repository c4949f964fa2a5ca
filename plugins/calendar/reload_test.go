package calendar

import (
	"fmt"
	"testing"
	"time"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/webtest"
)

func TestReloadMovesTheHorizonAndTheRepairs(t *testing.T) {
	s := site{inside: New().(*calendar), soon: dateOf(time.Now().UTC()).plus(3)}
	s.Cluster = gridtest.Start(t, gridtest.Options{
		Nodes: 1, Config: "plugins: {calendar: {horizon_days: 5, repair_every: 24h}}", Plugins: func() []plugin.Plugin { return []plugin.Plugin{s.inside} },
	})
	s.create(t, "hall", "UTC")
	far := s.soon.plus(20)
	booking := func(hour int) string {
		return fmt.Sprintf(`{"id":"b%d","start":"%sT%d:00","end":"%[2]sT%[3]d:30"}`, hour, far, hour)
	}
	webtest.Refused(t, s, "plugins: {calendar: {horizon_days: 30, retention: 1h}}", "retention: must lie between")
	webtest.Reload(t, s, "", "plugins.calendar")
	s.expect(t, "POST", "hall/bookings", booking(10), 409, "too_far_ahead")

	webtest.Reload(t, s, "plugins: {calendar: {horizon_days: 30, repair_every: 24h}}")
	s.awaitCached(t, "hall", far, true)
	s.expect(t, "POST", "hall/bookings", booking(10), 201)

	webtest.Reload(t, s, "plugins: {calendar: {horizon_days: 10, repair_every: 1m}}")
	s.expect(t, "POST", "hall/bookings", booking(11), 409, "too_far_ahead")
	s.expect(t, "GET", "hall/bookings/b10", "", 200)
	if _, err := s.inside.days.Remove(t.Context(), key("hall", s.soon.String())); err != nil {
		t.Fatal(err)
	}
	s.Advance(time.Minute)
	s.awaitCached(t, "hall", s.soon, true)

	t.Run("a standby reloads and reads, and books once it is promoted", func(t *testing.T) {
		s.SetStandby(true)
		webtest.Reload(t, s, "plugins: {calendar: {horizon_days: 60}}")
		s.expect(t, "GET", "hall/availability?from="+far.plus(20).String(), "", 200)
		s.expect(t, "POST", "hall/bookings", booking(11), 503, `"standby"`)
		s.SetStandby(false)
		s.expect(t, "POST", "hall/bookings", booking(11), 201)
	})
}

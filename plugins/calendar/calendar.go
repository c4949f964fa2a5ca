// Package calendar owns bookable spaces: their opening hours, prices and bookings, in slots of 15
// minutes.
//
// The truth is a space, its bookings, and a ledger for each UTC day of what is taken. They share a
// slot of the grid, so a booking is one transaction that needs the space and its ledgers unchanged.
// Availability is a cache, which tasks compute from the truth and no decision reads.
package calendar

import (
	"context"
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // a static binary may run where there are no zone files

	"github.com/prometheus/client_golang/prometheus"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/live"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

const (
	day = 24 * time.Hour
	// maxHorizon keeps a step for each of a space's days within one transaction.
	maxHorizon = 730
)

type settings struct {
	// How many days after today can be booked, up to 730.
	HorizonDays int `yaml:"horizon_days"`
	// How often every space is recomputed; at most `24h`.
	RepairEvery time.Duration `yaml:"repair_every"`
	// How long a booking is kept after its end.
	Retention time.Duration `yaml:"retention"`
}

func defaultSettings() settings {
	return settings{HorizonDays: 90, RepairEvery: time.Hour, Retention: 30 * day}
}

func (s *settings) Validate() error {
	switch {
	case s.HorizonDays < 1 || s.HorizonDays > maxHorizon:
		return config.Invalid("horizon_days", "must lie between 1 and %d", maxHorizon)
	case s.RepairEvery < time.Second || s.RepairEvery > day:
		return config.Invalid("repair_every", "must lie between 1s and 24h, because each repair also adds the days that came within the horizon")
	case s.Retention < day || s.Retention > 3650*day:
		return config.Invalid("retention", "must lie between 24h and 10 years")
	}
	return nil
}

// New returns the plugin. It does nothing unless grid.yaml has a section plugins.calendar.
func New() plugin.Plugin { return &calendar{configured: defaultSettings()} }

type calendar struct {
	configured settings // as at the start
	settings   live.Value[settings]
	host       plugin.Host // nil unless started

	spaces   *grid.Map[string, space]
	bookings *grid.Map[string, booking]
	ledgers  *grid.Map[string, ledger]

	days       *grid.Map[string, []byte] // the cache: a schedule for each local date
	recomputed *grid.Map[string, int64]  // by space; its version orders the cache's writers
	tasks      *grid.Queue[task]
	repaired   prometheus.Counter
}

func (*calendar) Name() string { return "calendar" }

func (c *calendar) Configure(section config.Section) error { return section.Decode(&c.configured) }

func (c *calendar) Start(ctx context.Context, host plugin.Host) error {
	if !host.Config().Present() {
		return nil
	}
	g := host.Grid()
	c.host = host
	c.settings.Swap(&c.configured, nil)
	c.spaces = grid.NewMap[string, space](g, "calendar.spaces")
	c.bookings = grid.NewMap[string, booking](g, "calendar.bookings")
	c.ledgers = grid.NewMap[string, ledger](g, "calendar.ledgers")
	c.days = grid.NewMap[string, []byte](g, "calendar.days")
	c.recomputed = grid.NewMap[string, int64](g, "calendar.recomputed")
	truth, derived := config.Map{}, config.Map{Bookkeeping: true}
	for name, definition := range map[string]config.Map{
		c.spaces.Name(): truth, c.bookings.Name(): truth, c.ledgers.Name(): truth, c.days.Name(): derived, c.recomputed.Name(): derived,
	} {
		if err := host.DeclareMap(ctx, name, definition); err != nil {
			return err
		}
	}
	if err := c.startTasks(ctx); err != nil {
		return err
	}
	return c.serveHTTP()
}

func (*calendar) Stop(context.Context) error { return nil }

// key returns the key of a space, or of something that belongs to it.
func key(spaceID string, part ...string) string {
	return strings.Join(append([]string{"{" + spaceID + "}"}, part...), "/")
}

// readVersion returns an entry's value, and the condition that it still is as it was read.
func readVersion[V any](ctx context.Context, m *grid.Map[string, V], key string) (value V, found bool, unchanged grid.Option, err error) {
	entry, found, err := m.GetEntry(ctx, key)
	if !found {
		return value, false, grid.IfAbsent(), err
	}
	return entry.Value, true, grid.IfVersion(entry.Version), nil
}

// untilSettled repeats a transaction that another one overtook. One of any crowd wins each round.
func untilSettled(try func() error) error {
	for range 200 {
		if err := try(); !errors.Is(err, grid.ErrCondition) {
			return err
		}
	}
	return problem.Unavailable("too many change this space at once; nothing was applied, so try again")
}

package cardpay

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/oldtable"
)

// The phases of a migration. Any may follow any other.
const (
	phaseBoth     = "both"      // new payments get a row; the old system reverses
	phaseDraining = "draining"  // new payments get a row; paygrid reverses the rows that it claims
	phaseGridOnly = "grid-only" // new payments get no row
)

const (
	maxListedRows  = 2_000_000
	maxDifferences = 10_000
)

type migrationSettings struct {
	Database   string              `yaml:"database" config:"required"`
	Statements oldtable.Statements `yaml:"statements" config:"required"`
}

func (m *migrationSettings) validate() error {
	if m == nil {
		return nil
	}
	if name, err := m.Statements.Check(); err != nil {
		return config.Invalid("migration.statements."+name, "%v", err)
	}
	return nil
}

func (s *service) startMigration(ctx context.Context) error {
	settings := s.settings.Migration
	if settings == nil {
		return nil
	}
	phases, err := declare[string](ctx, s.host, "migration", config.Map{})
	if err != nil {
		return err
	}
	table, err := oldtable.Open(settings.Database, settings.Statements)
	if err != nil {
		return s.host.Config().Errorf("migration.database %v", err)
	}
	s.migration = &migration{table: table, phases: phases}
	return nil
}

// phase is read afresh each time, so that a switch holds on every node when its command returns.
func (s *service) phase(ctx context.Context) (string, error) {
	phase, _, err := s.migration.phases.Get(ctx, "phase")
	return cmp.Or(phase, phaseBoth), err
}

// sharesTable reports whether new payments get a row.
func (s *service) sharesTable(ctx context.Context) (bool, error) {
	if s.migration == nil {
		return false, nil
	}
	phase, err := s.phase(ctx)
	return phase != phaseGridOnly, err
}

type phaseBody struct {
	Phase string `json:"phase"`
}

func (s *service) showPhase(r *http.Request) (phaseBody, error) {
	phase, err := s.phase(r.Context())
	return phaseBody{phase}, err
}

func (s *service) switchPhase(r *http.Request) (body phaseBody, err error) {
	if err := plugin.ReadJSON(r, &body); err != nil {
		return body, err
	}
	if !slices.Contains([]string{phaseBoth, phaseDraining, phaseGridOnly}, body.Phase) {
		return body, invalid("phase", "must be %s, %s or %s", phaseBoth, phaseDraining, phaseGridOnly)
	}
	if err := s.migration.phases.Put(r.Context(), "phase", body.Phase); err != nil {
		return body, err
	}
	s.logger.Info("the migration's phase was switched", "phase", body.Phase)
	return body, nil
}

// A comparison says where the grid and the table disagree. The two are read one after the other,
// so a payment that moves meanwhile shows once and is gone the next time.
type comparison struct {
	Compared    int            `json:"compared"`
	OpenInGrid  int            `json:"open_in_grid"`       // payments with a row that have not finished
	OpenInOld   int            `json:"open_only_in_table"` // the old system's own, which only it can reverse
	Differences []disagreement `json:"differences"`        // at most maxDifferences
}

type disagreement struct {
	ID    string `json:"id"`
	Grid  string `json:"grid"`
	Table string `json:"table"`
}

func (s *service) compareWithTable(r *http.Request) (comparison, error) {
	result := comparison{Differences: []disagreement{}}
	rows, err := s.migration.table.List(r.Context(), maxListedRows)
	if err != nil {
		return result, unavailable("%v", err)
	}
	for entry, err := range s.payments.Entries(r.Context(), grid.Where("in_table = true")) {
		if err != nil {
			return result, err
		}
		state, p := rows[entry.Key], &entry.Value.payment
		delete(rows, entry.Key)
		result.Compared++
		if p.undecided() || p.Status == reversing {
			result.OpenInGrid++
		}
		if !agree(p.Status, state) && len(result.Differences) < maxDifferences {
			result.Differences = append(result.Differences, disagreement{p.ID, p.Status, cmp.Or(string(state), "absent")})
		}
	}
	for _, state := range rows {
		if state != oldtable.Confirmed && state != oldtable.Reversed {
			result.OpenInOld++
		}
	}
	slices.SortFunc(result.Differences, func(a, b disagreement) int { return cmp.Compare(a.ID, b.ID) })
	return result, nil
}

func agree(status string, state oldtable.State) bool {
	switch status {
	case authorizing, authorized:
		return state == oldtable.Pending
	case reversing:
		return state == oldtable.Pending || state == oldtable.Claimed || state == oldtable.Reversing
	case confirmed:
		return state == oldtable.Confirmed || state == oldtable.Absent
	default:
		return state == oldtable.Reversed || state == oldtable.Absent
	}
}

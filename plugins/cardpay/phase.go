package cardpay

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/oldtable"
)

// The phases of a migration. Any may follow any other.
const (
	phaseBoth     = "both"      // new payments get a row; the old system reverses
	phaseDraining = "draining"  // new payments get a row; paygrid reverses the rows that it claims
	phaseGridOnly = "grid-only" // new payments get no row
)

var phases = []string{phaseBoth, phaseDraining, phaseGridOnly}

type migrationSettings struct {
	// The URL of the old system's PostgreSQL database.
	Database string `yaml:"database" config:"required"`
	// The SQL for its table of pending payments. See docs/migration.md#settings for what each must do.
	Statements oldtable.Statements `yaml:"statements" config:"required"`
}

func (m *migrationSettings) validate() error {
	if m == nil {
		return nil
	}
	if name, err := m.Statements.Check(); err != nil {
		return config.Invalid("migration.statements."+name, "%v", err)
	}
	if err := oldtable.CheckAddress(m.Database); err != nil {
		return config.Invalid("migration.database", "%v", err)
	}
	return nil
}

func (s *service) startMigration(ctx context.Context, settings *migrationSettings) error {
	if settings == nil {
		return nil
	}
	stored, err := declare[string](ctx, s.host, "migration", config.Map{})
	if err != nil {
		return err
	}
	table, err := oldtable.Open(settings.Database, settings.Statements, s.logger)
	if err != nil {
		return s.host.Config().Errorf("migration.database %v", err)
	}
	s.migration = &migration{table: table, phases: stored}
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
	if body.Phase = strings.ToLower(body.Phase); !slices.Contains(phases, body.Phase) {
		return body, invalid("phase", "must be %s, %s or %s", phaseBoth, phaseDraining, phaseGridOnly)
	}
	s.auditPhase(r.Context(), body.Phase)
	if err := s.migration.phases.Put(r.Context(), "phase", body.Phase); err != nil {
		return body, err
	}
	s.logger.Info("the migration's phase was switched", "phase", body.Phase)
	return body, nil
}

func migrationCommand(cli plugin.CLI) *cobra.Command {
	group := &cobra.Command{Use: "migration COMMAND", Short: "Steer the move from an old system's table"}
	group.AddCommand(differencesCommand(cli), &cobra.Command{
		Use: "phase [both|draining|grid-only]", Short: "Show the phase, or switch it for the whole cluster",
		ValidArgs: phases,
		Args: cobra.MatchAll(cobra.MaximumNArgs(1), func(command *cobra.Command, args []string) error {
			return cobra.OnlyValidArgs(command, strings.Fields(strings.ToLower(strings.Join(args, ""))))
		}),
		RunE: func(command *cobra.Command, args []string) (err error) {
			var now phaseBody
			if len(args) == 0 {
				err = callMigration(command, cli, http.MethodGet, "", nil, &now)
			} else {
				err = callMigration(command, cli, http.MethodPut, "", phaseBody{args[0]}, &now)
			}
			if err != nil {
				return err
			}
			return cli.Print(now, [][]string{{now.Phase}})
		},
	})
	return group
}

func callMigration(command *cobra.Command, cli plugin.CLI, method, path string, body, answer any) error {
	err := cli.Call(command.Context(), method, migrationPath+path, body, answer)
	if refusal, ok := errors.AsType[*plugin.Problem](err); ok && refusal.Status == http.StatusNotFound {
		return errors.New("this node runs no migration; add plugins.cardpay.migration to its grid.yaml")
	}
	return err
}

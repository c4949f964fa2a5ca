package cmd

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/internal/kv/api"
)

func (c *cli) doctorCommand() *cobra.Command {
	return leaf("doctor", "Check quorum, clocks, disks and listeners, and say what to do", func(ctx context.Context, _ []string) error {
		var diagnosis api.Diagnosis
		if err := c.get(ctx, route(nil, "cluster", "doctor"), &diagnosis); err != nil {
			return err
		}
		table, problems := [][]string{{"CHECK", "RESULT", "FINDING"}}, 0
		for _, finding := range diagnosis.Findings {
			if finding.Money == api.MoneyAtRisk {
				finding.Detail += " (money is at risk)"
			}
			table = append(table, []string{finding.Check, string(finding.Level), finding.Detail})
			if finding.Advice != "" {
				table = append(table, []string{"", "", "-> " + finding.Advice})
			}
			if finding.Level == api.Problem {
				problems++
			}
		}
		if err := c.Print(diagnosis, table); err != nil || problems == 0 {
			return err
		}
		return fmt.Errorf("problems found: %d", problems)
	})
}

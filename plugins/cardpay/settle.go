package cardpay

import (
	"context"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

// settle records that an operator has dealt with what a payment was marked for. The only reversal
// that it ends is one that the acquirer declined: any other is still owed, and still being sent.
func (s *service) settle(ctx context.Context, id string) (record, error) {
	return s.change(ctx, id, func(r *record, _ grid.MapTxn[string, deadline]) error {
		switch {
		case r.undecided(), r.Status == reversing && r.Attention != reversalDeclined:
			return wrongStatus(r, "settled")
		case r.Attention == "":
			return errUnchanged
		case r.Status == reversing:
			if r.InTable && s.migration != nil {
				if err := s.migration.table.MarkReversed(ctx, s.row(r)); err != nil {
					return outcomeUnknown(err)
				}
			}
			r.enter(reversed, s.now(), "settled by hand")
		}
		r.Attention = ""
		return nil
	})
}

func settleCommand(cli plugin.CLI) *cobra.Command {
	return paymentCommand(cli, "settle ID", "Record that a payment which needed attention was dealt with", http.MethodPost, "/settle")
}

package cardpay

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/spf13/cobra"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// settle records that an operator has dealt with what a payment was marked for. If that is a
// reversal or refund which does not get through, the money has gone back another way, and it ends.
// Any other is still owed, and still being sent.
func (s *service) settle(ctx context.Context, id string) (record, error) {
	return s.change(ctx, id, func(r *record, _ grid.MapTxn[string, deadline]) error {
		forRefund := r.Attention == refundStuck || r.Attention == refundMismatch
		open := slices.DeleteFunc(r.openRefunds(), func(f *refund) bool { return !s.refundNeedsOperator(r, f) })
		switch {
		case r.Attention == "" && (r.undecided() || r.Status == reversing):
			return wrongStatus(r, "settled")
		case r.Attention == "":
			return errUnchanged
		case r.reversalNeedsOperator():
			if r.InTable && s.migration != nil {
				if err := s.migration.table.MarkReversed(ctx, s.row(r)); err != nil {
					return outcomeUnknown(err)
				}
			}
			r.enter(reversed, s.now(), "settled by hand")
		case forRefund && len(open) > 1:
			return problem.Conflict("several_refunds", "%d refunds do not get through; settle each by its id, as with --refund %s", len(open), open[0].ID)
		case forRefund && len(open) == 1:
			r.endRefund(open[0], refunded)
		case r.Attention == refundUnverified:
			for i := range r.Refunds {
				if f := &r.Refunds[i]; f.presumed() {
					r.endRefund(f, f.Status)
				}
			}
		case r.Attention == refundHeld:
			if err := s.releaseRefunds(ctx, r.ID); err != nil {
				return err
			}
		}
		r.unmark()
		return nil
	})
}

func (r *record) reversalNeedsOperator() bool {
	return r.Status == reversing && (!r.InTable || r.Claimed) &&
		slices.Contains([]string{reversalDeclined, reversalMismatch, reversalStuck, paymentLost}, r.Attention)
}

// refundNeedsOperator asks the refund, since the payment's mark may be for another.
func (s *service) refundNeedsOperator(r *record, f *refund) bool {
	return f.contradicted() || s.pastHorizon(r, f.CreatedAt)
}

// A refundSettlement is how an operator has found a refund to have ended.
type refundSettlement struct {
	Refund string `json:"refund"`
	Status string `json:"status"`
}

// settleRefund ends one refund that does not get through. It also takes an unverified one, and a
// declined one that was paid after all.
func (s *service) settleRefund(ctx context.Context, id string, q refundSettlement) (record, error) {
	if q.Status != refunded && q.Status != declined {
		return record{}, invalid("status", "must be %s or %s", refunded, declined)
	}
	return s.change(ctx, id, func(r *record, _ grid.MapTxn[string, deadline]) error {
		i := r.indexOfRefund(q.Refund)
		if i < 0 {
			return problem.NotFound("refund: the payment has none with this id")
		}
		switch f := &r.Refunds[i]; {
		case f.presumed():
		case f.Status == q.Status:
			return errUnchanged
		case f.Status == refunded, f.Status == refunding && !s.refundNeedsOperator(r, f):
			return problem.Conflict("refund_"+f.Status, "the refund is %s and needs no operator, so it cannot be settled", f.Status)
		case f.Status == declined && f.Amount > r.refundable():
			return problem.Conflict("refund_too_large", "its amount has been refunded again since; settle the excess with the acquirer")
		}
		r.endRefund(&r.Refunds[i], q.Status)
		return nil
	})
}

func settleCommand(cli plugin.CLI) *cobra.Command {
	var (
		refundID        string
		unpaid, restore bool
	)
	command := paymentCommand(cli, "settle ID", "Record that a payment which needed attention was dealt with", http.MethodPost, "/settle")
	command.Long = command.Short + ".\n\nA reversal or refund that it was marked for ends as done, with nothing more sent: make sure first\nthat the money has gone back."
	command.Example = "  paygrid payment settle order-1\n  paygrid payment settle order-1 --refund r1 --declined\n  paygrid payment settle --restore"
	flags := command.Flags()
	flags.StringVar(&refundID, "refund", "", "end only the refund with this `id`, as refunded")
	flags.BoolVar(&unpaid, "declined", false, "end that refund as declined: it was not paid, and its amount is free again")
	flags.BoolVar(&restore, "restore", false, "with no ID: every refund that a restore lost has been replayed, so all payments take refunds again")
	command.Args = func(command *cobra.Command, args []string) error {
		switch {
		case restore && (len(args) > 0 || refundID != "" || unpaid):
			return errors.New("--restore is for all payments, so it takes no ID, --refund or --declined")
		case restore:
			return nil
		case refundID == "" && (unpaid || flags.Changed("refund")):
			return errors.New("give the refund's id with --refund")
		}
		return cobra.ExactArgs(1)(command, args)
	}
	settlePayment := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		if restore {
			var done settledRestore
			if err := cli.Call(command.Context(), http.MethodPost, restorePath+"/settle", nil, &done); err != nil {
				return err
			}
			return cli.Print(done, [][]string{{"Payments from before " + done.Rewound.Format(toTheMillisecond) + " take refunds again."}})
		}
		if refundID == "" || !isIdentifier(args[0]) {
			return settlePayment(command, args)
		}
		p, q := payment{}, refundSettlement{Refund: refundID, Status: refunded}
		if unpaid {
			q.Status = declined
		}
		if err := cli.Call(command.Context(), http.MethodPost, paymentsPath+"/"+args[0]+"/settle-refund", q, &p); err != nil {
			return err
		}
		return cli.Print(p, p.describe())
	}
	return command
}

package cardpay

import (
	"context"

	"github.com/paygrid/paygrid/plugin"
)

// auditPayment gives the request's record the payment's amount, unless it has a refund's or a capture's.
func auditPayment(ctx context.Context, r *record) {
	plugin.Audit(ctx, plugin.AuditNote{Amount: r.Amount, Currency: r.Currency})
}

// auditTransfer names the refund or capture that a request is about.
func auditTransfer(ctx context.Context, k *kind, q transferRequest) {
	plugin.Audit(ctx, plugin.AuditNote{Amount: q.Amount, Details: map[string]string{k.name: q.ID}})
}

// auditSettlement says how an operator has found a refund or capture to have ended, if it exists.
func auditSettlement(ctx context.Context, k *kind, f *transfer, status string) {
	if f != nil {
		plugin.Audit(ctx, plugin.AuditNote{Amount: f.Amount, Details: map[string]string{k.name: f.ID, "status": status}})
	}
}

// auditPhase notes a switch before it is made.
func (s *service) auditPhase(ctx context.Context, next string) {
	old, err := s.phase(ctx)
	if err != nil {
		old = "(unknown)"
	}
	plugin.Audit(ctx, plugin.AuditNote{Changes: []plugin.AuditChange{{Key: "migration.phase", Old: old, New: next}}})
}

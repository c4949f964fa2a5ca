package plugin

import (
	"context"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// An AuditNote adds to a request's record in the audit trail. What is zero leaves the record as it is.
// The node masks card numbers, cuts long texts, and hides a value whose key is like secret or password.
type AuditNote struct {
	// Target replaces the path's wildcards as what was acted on.
	Target string
	// Amount is in minor units. The first that the record gets stands, and that is the amount in the
	// request's JSON body if there is one.
	Amount   int64
	Currency string
	Details  map[string]string
	// Changes are durable when Audit returns, so note them before making them. The rest is stored when the handler ends.
	Changes []AuditChange
}

// An AuditChange is a setting's Key with its Old and its New value, as text.
type AuditChange = api.AuditChange

// Audit adds to the record of the request that a context belongs to. It does nothing if there is none,
// as on a Route without an action.
func Audit(ctx context.Context, note AuditNote) { api.NoteAudit(ctx, api.AuditNote(note)) }

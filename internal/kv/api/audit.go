package api

import (
	"context"
	"time"
)

const (
	// AuditMap holds the audit trail. No map can have this name, and the definitions do not list it, so
	// every way in refuses it as it does any other bad name.
	AuditMap = "#audit"
	// AuditOpen is the tag of a record whose action has not ended. Any other is never replaced.
	AuditOpen = "open"
)

// The outcomes of an action.
const (
	AuditOK      = "ok"
	AuditFailed  = "failed"
	AuditRefused = "refused" // for its token, or for the lack of one
	AuditUnknown = "unknown"
)

// An AuditRecord says who did what.
type AuditRecord struct {
	ID             string            `json:"id"`
	At             time.Time         `json:"at"`
	Token          string            `json:"token" doc:"The token's name; empty without a valid one"`
	Address        string            `json:"address"`
	Node           string            `json:"node"`
	Action         string            `json:"action"`
	Target         string            `json:"target"`
	Outcome        string            `json:"outcome" enum:"ok,failed,refused,unknown"`
	Error          string            `json:"error,omitempty" doc:"The code of the refusal"`
	Amount         int64             `json:"amount,omitempty"`
	Currency       string            `json:"currency,omitempty"`
	Details        map[string]string `json:"details,omitempty"`
	Changes        []AuditChange     `json:"changes,omitempty"`
	ChangesOmitted int               `json:"changes_omitted,omitempty" doc:"How many more changes there were"`
}

// An AuditChange is one setting's old and new value, each of which is empty if it is not set.
type AuditChange struct {
	Key string `json:"key"`
	Old string `json:"old"`
	New string `json:"new"`
}

// An AuditNote is what an action learns as it runs. What is zero leaves the record as it is.
type AuditNote struct {
	Target   string
	Amount   int64 // the first that is noted stands
	Currency string
	Details  map[string]string
	Changes  []AuditChange // these are stored at once, so note them before they are made
}

// An AuditSearch selects records. What is zero selects all.
type AuditSearch struct {
	Token, Target, Action, Outcome string
	From, Until                    time.Time
	Limit                          int
	Cursor                         string
}

// An AuditPage is some records, newest first.
type AuditPage struct {
	Records []AuditRecord `json:"records"`
	Next    string        `json:"next,omitempty" doc:"The cursor of the next page; absent after the last"`
	Waiting int           `json:"waiting,omitempty" doc:"Records that the nodes still keep in their own files, and that no search finds yet"`
	Unasked []string      `json:"unasked,omitempty" doc:"The nodes that did not say whether they keep any"`
}

// An Auditor keeps the audit trail.
type Auditor interface {
	// Begin returns once the record is durable, with the outcome unknown. The action runs under the
	// returned context, and then gives its error to end.
	Begin(ctx context.Context, record AuditRecord) (_ context.Context, end func(error))
	// Refused records an attempt that changed nothing. It does not wait, and past a rate only counts it.
	Refused(record AuditRecord, cause error)
	Search(ctx context.Context, search AuditSearch) (AuditPage, error)
}

// NoAudit is the Auditor of a server that runs without a node.
var NoAudit Auditor = noAudit{}

type noAudit struct{}

func (noAudit) Begin(ctx context.Context, _ AuditRecord) (context.Context, func(error)) {
	return ctx, func(error) {}
}
func (noAudit) Refused(AuditRecord, error) {}
func (noAudit) Search(context.Context, AuditSearch) (AuditPage, error) {
	return AuditPage{}, ErrNotFound.With("this server keeps no audit trail")
}

type auditKey struct{}

// WithAudit returns a context whose notes go to take.
func WithAudit(ctx context.Context, take func(AuditNote)) context.Context {
	return context.WithValue(ctx, auditKey{}, take)
}

// Audited reports whether a context belongs to an action that has a record.
func Audited(ctx context.Context) bool { return ctx.Value(auditKey{}) != nil }

// NoteAudit adds to the record of the action that a context belongs to, if it has one.
func NoteAudit(ctx context.Context, note AuditNote) {
	if take, ok := ctx.Value(auditKey{}).(func(AuditNote)); ok {
		take(note)
	}
}

// Package oldtable owns the statements on an old system's PostgreSQL table of pending payments.
// Each is one atomic statement that the operator wrote, and its values travel as parameters.
package oldtable

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

const timeout = 5 * time.Second

// A State is what a row says of its payment.
type State string

// The states that the state and list statements may give, and Absent for no row.
const (
	Absent    State = ""
	Pending   State = "pending"   // nobody has decided
	Confirmed State = "confirmed" // by either side
	Claimed   State = "claimed"   // paygrid must reverse it
	Reversing State = "reversing" // the old system is reversing it
	Reversed  State = "reversed"  // by either side
)

// Statements are the SQL, with parameters such as @id.
type Statements struct {
	// Adds a payment's row.
	Insert string `yaml:"insert" config:"required"`
	// Makes it confirmable.
	Approve string `yaml:"approve" config:"required"`
	// Ends it after a decline.
	Discard string `yaml:"discard" config:"required"`
	// Confirms it.
	Confirm string `yaml:"confirm" config:"required"`
	// Takes it for paygrid to reverse.
	Claim string `yaml:"claim" config:"required"`
	// Ends a claimed row.
	Reversed string `yaml:"reversed" config:"required"`
	// Reads one row's state.
	State string `yaml:"state" config:"required"`
	// Reads the IDs and states of all rows.
	List string `yaml:"list" config:"required"`
}

// A Row holds the values that statements can name.
type Row struct {
	ID, Reference          string
	System, Merchant       string
	Amount                 int64
	Currency, Card         string // the card is masked
	Acquirer, ApprovalCode string
	Trace                  int
	CreatedAt              time.Time
	ExpiresIn              time.Duration
}

func (r Row) parameters() pgx.NamedArgs {
	return pgx.NamedArgs{
		"id": r.ID, "reference": r.Reference, "system": r.System, "merchant": r.Merchant, "amount": r.Amount,
		"currency": r.Currency, "card": r.Card, "acquirer": r.Acquirer, "approval_code": r.ApprovalCode,
		"trace": r.Trace, "created_at": r.CreatedAt, "expires_in": r.ExpiresIn,
	}
}

var parameter = regexp.MustCompile(`@([A-Za-z_]\w*)`)

// Check returns the first statement that names a parameter which it cannot have, or lacks one that
// keeps it to the right row. The driver would send a misspelt parameter as NULL.
func (s Statements) Check() (name string, err error) {
	id, own := []string{"id"}, []string{"id", "reference"}
	for _, statement := range []struct {
		name, text string
		needs      []string
		takesAll   bool
	}{
		{"insert", s.Insert, own, true}, {"approve", s.Approve, own, true}, {"discard", s.Discard, own, true},
		{"claim", s.Claim, own, true}, {"reversed", s.Reversed, own, true},
		{"confirm", s.Confirm, id, false}, {"state", s.State, id, false}, {"list", s.List, nil, false},
	} {
		var named []string
		for _, match := range parameter.FindAllStringSubmatch(statement.text, -1) {
			if _, known := (Row{}).parameters()[match[1]]; !known || !statement.takesAll && !slices.Contains(statement.needs, match[1]) {
				return statement.name, fmt.Errorf("cannot use the parameter %s", match[0])
			}
			named = append(named, match[1])
		}
		for _, needed := range statement.needs {
			if !slices.Contains(named, needed) {
				return statement.name, fmt.Errorf("must use @%s, or it could change the row of another payment", strings.Join(statement.needs, " and @"))
			}
		}
	}
	return "", nil
}

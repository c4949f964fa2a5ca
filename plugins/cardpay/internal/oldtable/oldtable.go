// Package oldtable owns the statements on an old system's PostgreSQL table of pending payments.
// Each is one atomic statement that the operator wrote, and its values travel as parameters.
package oldtable

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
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
	Insert   string `yaml:"insert" config:"required"`
	Approve  string `yaml:"approve" config:"required"`
	Discard  string `yaml:"discard" config:"required"`
	Confirm  string `yaml:"confirm" config:"required"`
	Claim    string `yaml:"claim" config:"required"`
	Reversed string `yaml:"reversed" config:"required"`
	State    string `yaml:"state" config:"required"`
	List     string `yaml:"list" config:"required"`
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

// A Table is a pool of connections, made on demand, and the statements.
type Table struct {
	pool       *pgxpool.Pool
	statements Statements
	cut        func() // closes every socket
}

// Open connects to nothing yet, so a node starts while the database is down.
func Open(address string, statements Statements) (*Table, error) {
	config, err := pgxpool.ParseConfig(address)
	if err != nil {
		return nil, errors.New("is no PostgreSQL connection string") // the driver's error quotes it
	}
	open, cut := context.WithCancel(context.Background())
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return socket{conn, context.AfterFunc(open, func() { _ = conn.Close() })}, nil
	}
	pool, err := pgxpool.NewWithConfig(open, config)
	return &Table{pool: pool, statements: statements, cut: cut}, err
}

// A socket is a connection that its table can cut.
type socket struct {
	net.Conn
	forget func() bool
}

func (s socket) Close() error {
	s.forget()
	return s.Conn.Close()
}

// Close closes the connections. The driver alone would wait 15 seconds for a database that hangs.
func (t *Table) Close() {
	defer t.cut()
	defer time.AfterFunc(250*time.Millisecond, t.cut).Stop()
	t.pool.Close()
}

// change reports whether the statement changed a row. After an error, it may have.
func (t *Table) change(ctx context.Context, name, statement string, row Row) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := t.pool.Exec(ctx, statement, row.parameters())
	if err != nil {
		return false, fmt.Errorf("the %s statement on the old system's table failed: %w", name, err)
	}
	return result.RowsAffected() > 0, nil
}

// Insert reports false if the ID has a row already.
func (t *Table) Insert(ctx context.Context, row Row) (bool, error) {
	return t.change(ctx, "insert", t.statements.Insert, row)
}

// Approve makes the row confirmable, and reports false if it has been taken for reversal.
func (t *Table) Approve(ctx context.Context, row Row) (bool, error) {
	return t.change(ctx, "approve", t.statements.Approve, row)
}

// Discard ends the row of a payment that holds no money.
func (t *Table) Discard(ctx context.Context, row Row) error {
	_, err := t.change(ctx, "discard", t.statements.Discard, row)
	return err
}

// MarkReversed ends a claimed row.
func (t *Table) MarkReversed(ctx context.Context, row Row) error {
	_, err := t.change(ctx, "reversed", t.statements.Reversed, row)
	return err
}

// Confirm tries to confirm the row, and returns its state afterwards.
func (t *Table) Confirm(ctx context.Context, id string) (State, error) {
	if changed, err := t.change(ctx, "confirm", t.statements.Confirm, Row{ID: id}); changed || err != nil {
		return Confirmed, err
	}
	return t.State(ctx, id)
}

// Claim tries to take the row for reversal, and returns its state afterwards.
func (t *Table) Claim(ctx context.Context, row Row) (State, error) {
	if changed, err := t.change(ctx, "claim", t.statements.Claim, row); changed || err != nil {
		return Claimed, err
	}
	return t.State(ctx, row.ID)
}

// State reads one row.
func (t *Table) State(ctx context.Context, id string) (State, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var text string
	err := t.pool.QueryRow(ctx, t.statements.State, pgx.NamedArgs{"id": id}).Scan(&text)
	if errors.Is(err, pgx.ErrNoRows) {
		return Absent, nil
	}
	if err != nil {
		return Absent, fmt.Errorf("the state statement on the old system's table failed: %w", err)
	}
	return parseState(text)
}

// List returns the states of the rows that the list statement selects, which may be at most limit.
func (t *Table) List(ctx context.Context, limit int) (map[string]State, error) {
	states := map[string]State{}
	var id, text string
	rows, _ := t.pool.Query(ctx, t.statements.List) // ForEachRow returns its error
	_, err := pgx.ForEachRow(rows, []any{&id, &text}, func() (err error) {
		if len(states) == limit {
			return fmt.Errorf("it gives more than %d rows; narrow it", limit)
		}
		states[id], err = parseState(text)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the list statement on the old system's table failed: %w", err)
	}
	return states, nil
}

func parseState(text string) (State, error) {
	if state := State(text); slices.Contains([]State{Pending, Confirmed, Claimed, Reversing, Reversed}, state) {
		return state, nil
	}
	return Absent, fmt.Errorf("a statement gave the state %q; make it give pending, confirmed, claimed, reversing or reversed", text)
}

package localcluster

import (
	"context"
	"path/filepath"
	"time"
)

// An Acquirer is one "paygrid simulate acquirer". Its ledger ends with the process.
type Acquirer struct {
	*Process
	Address string // for an acquirer with "protocol: iso8583"; "protocol: http" takes the URL
}

// A LedgerEntry is one authorization as the acquirer saw it.
type LedgerEntry struct {
	Reference  string           `json:"reference"` // also in the payment's body
	Merchant   string           `json:"merchant"`
	Amount     int64            `json:"amount"`
	Status     string           `json:"status"`   // approved, declined or reversed
	Requests   int              `json:"requests"` // more than one means that it was sent twice
	Time       time.Time        `json:"time"`
	ReversedAt time.Time        `json:"reversed_at"`
	Refunds    []LedgerMovement `json:"refunds"`
	Refunded   int64            `json:"refunded"`
	Refused    int              `json:"refused"` // the requests about it that broke one of the acquirer's rules

	Hold       bool             `json:"hold"`
	Held       int64            `json:"held"`
	Captured   int64            `json:"captured"`
	Released   int64            `json:"released"`
	ReleasedAt time.Time        `json:"released_at"`
	Captures   []LedgerMovement `json:"captures"`
}

// A LedgerMovement is a capture or a refund that the acquirer has made.
type LedgerMovement struct {
	Reference string `json:"reference"`
	Amount    int64  `json:"amount"`
}

// StartAcquirer returns once the simulator, started with flags, is listening. It logs into dir.
func StartAcquirer(ctx context.Context, binary, dir string, flags ...string) (*Acquirer, error) {
	addresses, err := FreeAddresses(2)
	if err != nil {
		return nil, err
	}
	a := &Acquirer{Address: addresses[0], Process: &Process{
		Name: "acquirer", URL: "http://" + addresses[1], LogFile: filepath.Join(dir, "acquirer.log"),
		binary: binary, env: environment(nil), readyPath: "/ledger",
		args: append([]string{"simulate", "acquirer", "--addr", addresses[0], "--http-addr", addresses[1]}, flags...),
	}}
	if err := a.Start(); err != nil {
		return nil, err
	}
	if err := a.WaitReady(ctx); err != nil {
		a.Kill()
		return nil, err
	}
	return a, nil
}

// Ledger returns the acquirer's own account of what happened, oldest first.
func (a *Acquirer) Ledger(ctx context.Context) ([]LedgerEntry, error) {
	var ledger []LedgerEntry
	err := a.Get(ctx, "/ledger", &ledger)
	return ledger, err
}

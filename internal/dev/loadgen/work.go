package loadgen

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/paygrid/paygrid/grid"
)

// The shape of the payments, and limits that 64 clients never reach: every cycle does all its work.
const (
	Merchants, MerchantLimit = 1000, 100
	Acquirers, AcquirerLimit = 5, 2000
	Systems, SystemLimit     = 3, 3000

	// The maps in which a grid keeps what Put stores, and what Admit does.
	PendingMap, InflightMap = "bench-pending", "bench-inflight"

	valueSize = 200
)

// Definitions is the grid.yaml that the cycle's limits need.
var Definitions = fmt.Sprintf(`maps:
  bench-inflight:
    limits: [{by: merchant, max: %d}, {by: acquirer, max: %d}, {by: system, max: %d}]
`, MerchantLimit, AcquirerLimit, SystemLimit)

// A Payment is the data of one operation: a 20-byte key and 200 bytes of JSON.
type Payment struct {
	Key, Value                 string
	Merchant, Acquirer, System string
}

// NewPayment returns the payment with a number. It allocates once, as the load may share its cores
// with the servers: the other fields are parts of the value.
func NewPayment(number int64) Payment {
	var value strings.Builder
	value.Grow(valueSize)
	field := func(before, prefix string, n int64, width int) string {
		var buffer [20]byte
		digits := strconv.AppendInt(buffer[:0], n, 10)
		value.WriteString(before)
		start := value.Len()
		value.WriteString(prefix)
		value.WriteString(zeros[:max(0, width-len(digits))])
		value.Write(digits)
		return value.String()[start:]
	}
	p := Payment{
		Merchant: field(`{"merchant":"`, "M", number%Merchants, 0),
		Acquirer: field(`","acquirer":"`, "A", number%Acquirers, 0),
		System:   field(`","system":"`, "S", number%Systems, 0),
		Key:      field(`","id":"`, "pay-", number, len(zeros)),
	}
	value.WriteString(`","note":"`)
	value.WriteString(filler[value.Len():])
	p.Value = value.String()
	return p
}

var zeros, filler = strings.Repeat("0", 16), strings.Repeat("x", valueSize-2) + `"}`

// A Store is a system under load, as one client sees it.
type Store interface {
	Put(ctx context.Context, p Payment, ttl time.Duration) error
	Get(ctx context.Context, key string) (string, error)
	// Admit takes a permit under the three limits, and Release gives it back.
	Admit(ctx context.Context, p Payment, ttl time.Duration) error
	Release(ctx context.Context, p Payment) error
	// Confirm removes what Put stored, and reports whether it was there.
	Confirm(ctx context.Context, p Payment) (bool, error)
}

// Put stores a payment with a TTL.
func Put(stores []Store, ttl time.Duration) Operation {
	return func(ctx context.Context, client int, number int64) error {
		return stores[client%len(stores)].Put(ctx, NewPayment(number), ttl)
	}
}

// Get reads one of the first stored payments, and checks it.
func Get(stores []Store, stored int64) Operation {
	return func(ctx context.Context, client int, number int64) error {
		p := NewPayment(number * 7919 % stored)
		value, err := stores[client%len(stores)].Get(ctx, p.Key)
		if err == nil && value != p.Value {
			return fmt.Errorf("key %s holds %q", p.Key, value)
		}
		return err
	}
}

// Cycle is one payment's grid work in four calls: admit, record, release and confirm.
func Cycle(stores []Store) Operation {
	return func(ctx context.Context, client int, number int64) error {
		store, p := stores[client%len(stores)], NewPayment(number)
		if err := store.Admit(ctx, p, time.Minute); err != nil {
			return err
		}
		if err := errors.Join(store.Put(ctx, p, time.Minute), store.Release(ctx, p)); err != nil {
			return err
		}
		confirmed, err := store.Confirm(ctx, p)
		if err == nil && !confirmed {
			return fmt.Errorf("key %s was gone before its confirm", p.Key)
		}
		return err
	}
}

// GridStore returns a grid as a Store.
func GridStore(g *grid.Grid) Store {
	return gridStore{grid.NewMap[string, string](g, PendingMap), grid.NewMap[string, string](g, InflightMap)}
}

type gridStore struct{ pending, inflight *grid.Map[string, string] }

func (s gridStore) Put(ctx context.Context, p Payment, ttl time.Duration) error {
	return s.pending.Put(ctx, p.Key, p.Value, grid.TTL(ttl))
}

func (s gridStore) Get(ctx context.Context, key string) (string, error) {
	value, _, err := s.pending.Get(ctx, key)
	return value, err
}

func (s gridStore) Admit(ctx context.Context, p Payment, ttl time.Duration) error {
	return s.inflight.Put(ctx, p.Key, `{"merchant":"`+p.Merchant+`","acquirer":"`+p.Acquirer+`","system":"`+p.System+`"}`, grid.TTL(ttl))
}

func (s gridStore) Release(ctx context.Context, p Payment) error {
	_, err := s.inflight.Remove(ctx, p.Key)
	return err
}

func (s gridStore) Confirm(ctx context.Context, p Payment) (bool, error) {
	return s.pending.Remove(ctx, p.Key)
}

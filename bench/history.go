package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
)

// The figures that the summary refers to.
const (
	historyRate      = "New card payments"
	historyMemory    = "Resident memory per node"
	historyAnonymous = "Resident memory per node without mapped files"
	historyDisk      = "Disk per copy of a payment"
	fromEmpty        = ", from an empty cluster"
	atTenth          = ", at a tenth of the history"
	atWhole          = ", at the whole history"
	byID             = "Lookup by ID, median"
	merchantsDay     = "A merchant's day, median"
	byAmountAndLast4 = "Search by amount and last four digits, median"
)

// historyDays is how many days the history stands for.
const historyDays = 400

// realShare is the part of the history that is made of real payments, at its start and at its end.
// The rest are copies, since all would take more than an hour.
const realShare = 50

// measureHistory builds a history, and then gives its records to PostgreSQL.
func measureHistory(ctx context.Context, t *trial) error {
	h, paid := &history{trial: t}, t.payments/realShare
	if err := h.pay(ctx, paid, fromEmpty); err != nil {
		return err
	}
	if err := errors.Join(h.forgeUpTo(ctx, t.payments/10-paid), h.pay(ctx, paid, atTenth), h.measureAtRest(ctx, atTenth)); err != nil {
		return err
	}
	h.from, h.before = time.Now(), h.made
	if err := h.forgeUpTo(ctx, t.payments-paid); err != nil {
		return err
	}
	h.until, h.between = time.Now(), h.made-h.before
	if err := h.pay(ctx, paid, atWhole); err != nil {
		return err
	}
	if err := h.measureAtRest(ctx, atWhole); err != nil {
		return err
	}
	return h.measureSearches(ctx)
}

type history struct {
	*trial
	made            int64
	from, until     time.Time // of the copies after the first tenth
	before, between int64     // the payments up to from, and from there up to until
}

func (h *history) pay(ctx context.Context, count int64, at string) error {
	first, began := h.made, time.Now()
	var slowest time.Duration
	for h.made < first+count {
		result, err := h.run(ctx, card, loadgen.Options{Clients: h.clients, Duration: h.duration, First: h.made}, 0)
		if err != nil {
			return err
		}
		h.made, slowest = h.made+int64(result.Operations()), max(slowest, result.Latency(0.99))
	}
	h.record(historyRate+at, "per second", higher, float64(h.made-first)/time.Since(began).Seconds())
	h.record("Their p99 in the worst sample"+at, "ms", lower, milliseconds(slowest))
	return nil
}

// forgeUpTo has the nodes copy the first payment's record, with the particulars of further purchases.
func (h *history) forgeUpTo(ctx context.Context, payments int64) error {
	conn, err := h.cluster.dial(0)
	if err != nil {
		return err
	}
	defer conn.Close()
	for h.made < payments && ctx.Err() == nil {
		var copies []map[string]any
		for ; h.made < payments && len(copies) < 1000; h.made++ {
			p := newPurchase(h.made)
			copies = append(copies, map[string]any{
				"id": p.Key, "system": p.System, "merchant": p.Merchant, "amount": p.amount, "card": p.card[:6] + "******" + p.card[12:], "last4": p.card[12:],
			})
		}
		if h.made%(h.payments/10) < 1000 {
			fmt.Fprintf(os.Stderr, "%d payments so far\n", h.made)
		}
		body, err := json.Marshal(copies)
		if err == nil {
			err = conn.send(http.MethodPost, "/v1/forge/"+newPurchase(0).Key, string(body))
		}
		if err != nil {
			return err
		}
	}
	time.Sleep(20 * time.Second) // for the disk to catch up
	return ctx.Err()
}

func (h *history) measureAtRest(ctx context.Context, at string) error {
	nodes := float64(len(h.site.PIDs))
	if use, err := h.site.Usage(); err == nil {
		h.record(historyMemory+at, "MiB", lower, float64(use.Resident)/mebibyte/nodes)
		h.record(historyAnonymous+at, "MiB", lower, float64(use.Anonymous)/mebibyte/nodes)
	}
	began := time.Now()
	if err := h.restart(ctx); err != nil {
		return err
	}
	h.record(restart+at, "s", lower, time.Since(began).Seconds())
	time.Sleep(20 * time.Second) // for the last payments to reach the disk
	var used int64
	err := filepath.WalkDir(h.site.Dir, func(path string, file fs.DirEntry, err error) error {
		if err == nil && strings.Contains(path, "/raft/maps/") {
			if info, err := file.Info(); err == nil { // or a compaction has removed it
				used += 512 * info.Sys().(*syscall.Stat_t).Blocks
			}
		}
		return err
	})
	h.record(historyDisk+at, "bytes", lower, float64(used)/float64(h.made)/float64(h.copies))
	return err
}

// A search is one question in both systems' words.
type search struct {
	path, where string
	arguments   []any
}

func (h *history) searches(number int64) map[string]search {
	random := rand.New(rand.NewPCG(uint64(number), 0))
	p, day := newPurchase(random.Int64N(h.made)), time.Duration(float64(h.until.Sub(h.from))*float64(h.made)/float64(h.between)/historyDays)
	from := h.from.Add(time.Duration(random.Int64N(int64(h.until.Sub(h.from) - day)))).UTC().Truncate(time.Millisecond)
	until, last4 := from.Add(day).Truncate(time.Millisecond), p.card[12:]
	return map[string]search{
		byID: {"/" + p.Key, "id = $1", []any{p.Key}},
		merchantsDay: {
			fmt.Sprintf("?limit=1000&merchant=%s&from=%s&until=%s", p.Merchant, from.Format(time.RFC3339Nano), until.Format(time.RFC3339Nano)),
			"merchant = $1 AND created_at >= $2 AND created_at < $3 ORDER BY created_at DESC LIMIT 1000", []any{p.Merchant, from, until},
		},
		byAmountAndLast4: {
			fmt.Sprintf("?amount=%d&last4=%s", p.amount, last4), "amount = $1 AND last4 = $2 ORDER BY created_at DESC LIMIT 100", []any{p.amount, last4},
		},
	}
}

// measureSearches has one client, which takes the nodes in turn. Both systems must find as many payments.
func (h *history) measureSearches(ctx context.Context) error {
	var conns [3]*webConn
	for i := range conns {
		conn, err := h.cluster.dial(i)
		if err != nil {
			return err
		}
		conns[i] = conn
		defer conn.Close()
	}
	found := map[string]int{}
	err := h.timeSearches(ctx, paygrid, found, func(number int64, s search) (int, error) {
		var answer bytes.Buffer
		err := conns[number%3].ask(http.MethodGet, "/v1/card/payments"+s.path, "", &answer)
		return bytes.Count(answer.Bytes(), []byte(`"history"`)), err
	})
	if err != nil {
		return err
	}
	beside, err := site.New()
	if err != nil {
		return err
	}
	defer beside.Close()
	pool, err := beside.Postgres(ctx, 1)
	if err == nil {
		err = h.copyTo(ctx, pool)
	}
	if h.cluster.Kill(); err != nil {
		return err
	}
	return h.timeSearches(ctx, postgres, found, func(_ int64, s search) (int, error) {
		rows, _ := pool.Query(ctx, "SELECT record FROM payments WHERE "+s.where, s.arguments...) // its error comes with the rows
		records, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
		return len(records), err
	})
}

func (h *history) timeSearches(ctx context.Context, sys system, found map[string]int, ask func(int64, search) (int, error)) error {
	for _, name := range []string{byID, merchantsDay, byAmountAndLast4} {
		var took []float64
		for number := int64(0); number < 2000 && ctx.Err() == nil; number++ {
			s := h.searches(number)[name]
			began := time.Now()
			count, err := ask(number, s)
			took = append(took, milliseconds(time.Since(began)))
			if other, asked := found[s.path]; err != nil || asked && other != count {
				return fmt.Errorf("%s found %d for %s, against %d: %w", sys.name, count, s.path, other, err)
			}
			found[s.path] = count
		}
		h.results.add(figure{name, "ms", lower}, sys, h.round, median(took))
	}
	return ctx.Err()
}

// The indexes are those of cardpay.payments, but for those on lists, which these payments do not have.
const (
	historyTable   = `CREATE TABLE payments (id text, status text, system text, merchant text, amount bigint, last4 text, approval_code text, reference text, key_id text, created_at timestamptz, record text)`
	historyIndexes = `ALTER TABLE payments ADD PRIMARY KEY (id);
CREATE INDEX ON payments (status, created_at); CREATE INDEX ON payments (system, created_at); CREATE INDEX ON payments (merchant, created_at); CREATE INDEX ON payments (amount, created_at);
CREATE INDEX ON payments (last4, created_at); CREATE INDEX ON payments (approval_code, created_at); CREATE INDEX ON payments (reference);
CREATE INDEX ON payments (key_id); ANALYZE payments; CHECKPOINT`
)

func (h *history) copyTo(ctx context.Context, pool *pgxpool.Pool) error {
	if _, err := pool.Exec(ctx, historyTable); err != nil {
		return err
	}
	next, stop := iter.Pull2(grid.NewMap[string, []byte](h.cluster.grid, "cardpay.payments").Entries(ctx))
	defer stop()
	columns := strings.Fields("id status system merchant amount last4 approval_code reference key_id created_at record")
	copied, err := pool.CopyFrom(ctx, pgx.Identifier{"payments"}, columns, pgx.CopyFromFunc(func() ([]any, error) {
		entry, err, more := next()
		if err != nil || !more {
			return nil, err
		}
		var r struct {
			Status, System, Merchant, Last4, Reference string
			Amount                                     int64
			ApprovalCode                               string    `json:"approval_code"`
			KeyID                                      string    `json:"key_id"`
			CreatedAt                                  time.Time `json:"created_at"`
		}
		err = json.Unmarshal(entry.Value, &r)
		return []any{entry.Key, r.Status, r.System, r.Merchant, r.Amount, r.Last4, r.ApprovalCode, r.Reference, r.KeyID, r.CreatedAt, entry.Value}, err
	}))
	if err != nil || copied != h.made {
		return fmt.Errorf("copied %d of %d payments: %w", copied, h.made, err)
	}
	_, err = pool.Exec(ctx, historyIndexes)
	return err
}

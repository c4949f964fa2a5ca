package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/paygrid/paygrid/bench/internal/site"
)

const (
	salesColumns = "(id bigserial PRIMARY KEY, sink_key text NOT NULL UNIQUE, merchant text, amount bigint, currency text, at timestamptz)"
	soldAt       = "2026-03-01T09:00:00Z"
	sinkConfig   = `
plugins:
  sqlsink:
    databases: {main: {url: "postgres://%s@%s:%d/postgres?sslmode=disable"}}
    sinks:
      - {name: sales, database: main, table: batched, key_column: sink_key, id_column: id,
         columns: {merchant: merchant, amount: amount, currency: currency, at: at}}`
)

// compareMessage times one message, from its first byte to the answer that its rows are committed
// and their IDs known. The peer inserts the same rows straight into the same server, each with a
// prepared statement and a commit of its own.
func compareMessage(ctx context.Context, s settings) error {
	at, err := site.New()
	if err != nil {
		return err
	}
	defer at.Close()
	pool, err := at.Postgres(ctx, 1)
	if errors.Is(err, site.ErrNotInstalled) {
		fmt.Printf("Skipped the message: %v.\n", err)
		return nil
	} else if err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, "CREATE TABLE batched "+salesColumns+"; CREATE TABLE single "+salesColumns); err != nil {
		return err
	}
	var body []byte
	for row := 1; row <= s.rows; row++ {
		body = fmt.Appendf(body, `{"merchant":"M%d","amount":%[1]d,"currency":"JPY","at":%[2]q}`+"\n", row, soldAt)
	}
	server := pool.Config().ConnConfig
	return withConfig(ctx, fmt.Sprintf(sinkConfig, server.User, server.Host, server.Port), func(c *cluster) error {
		var ours, theirs []float64
		for round := range s.rounds {
			id := fmt.Sprint("m", round)
			message, err := perSecond(s.rows, func() error { return c.sendMessage(ctx, id, body) })
			if err != nil {
				return err
			}
			single, err := perSecond(s.rows, func() error { return insertOneByOne(ctx, pool, id, s.rows) })
			if err != nil {
				return err
			}
			ours, theirs = append(ours, message), append(theirs, single)
		}
		var alike int
		if err := pool.QueryRow(ctx, "SELECT count(*) FROM batched JOIN single USING (sink_key, merchant, amount, currency, at)").Scan(&alike); err != nil {
			return err
		} else if alike != s.rounds*s.rows {
			return fmt.Errorf("%d of %d rows are in both tables", alike, s.rounds*s.rows)
		}
		fmt.Printf("A message of %d rows: %.0f rows a second, rounds %.0f; row by row %.0f, rounds %.0f; %.1f times as fast (target 10)\n",
			s.rows, median(ours), ours, median(theirs), theirs, median(ours)/median(theirs))
		return nil
	})
}

func (c *cluster) sendMessage(ctx context.Context, id string, body []byte) error {
	var answer bytes.Buffer
	err := c.send(ctx, http.MethodPut, "/v1/sql/sales/messages/"+id+"?wait=1m", bytes.NewReader(body), &answer)
	if err == nil && !bytes.Contains(answer.Bytes(), []byte(`"status":"done"`)) {
		err = fmt.Errorf("the message is not done: %.300s", &answer)
	}
	return err
}

func insertOneByOne(ctx context.Context, pool *pgxpool.Pool, id string, rows int) error {
	const insert = "INSERT INTO single (sink_key, merchant, amount, currency, at) VALUES ($1, $2, $3, $4, $5) RETURNING id"
	for row := 1; row <= rows; row++ {
		if err := pool.QueryRow(ctx, insert, fmt.Sprint(id, "/", row), fmt.Sprint("M", row), row, "JPY", soldAt).Scan(new(int64)); err != nil {
			return err
		}
	}
	return nil
}

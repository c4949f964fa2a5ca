package main

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/paygrid/paygrid/bench/internal/site"
	"github.com/paygrid/paygrid/internal/dev/loadgen"
)

// schema makes admission one round trip: it locks the three limits' rows, counts, and inserts.
var schema = fmt.Sprintf(`
CREATE TABLE pending (key text PRIMARY KEY, value text NOT NULL, expires timestamptz NOT NULL);
CREATE INDEX ON pending (expires);
CREATE TABLE inflight (key text PRIMARY KEY, merchant text, acquirer text, system text, expires timestamptz NOT NULL);
CREATE INDEX ON inflight (merchant);
CREATE INDEX ON inflight (acquirer);
CREATE INDEX ON inflight (system);
CREATE TABLE limits (name text PRIMARY KEY, most int NOT NULL);
INSERT INTO limits SELECT 'M' || n, %d FROM generate_series(0, %d) n;
INSERT INTO limits SELECT 'A' || n, %d FROM generate_series(0, %d) n;
INSERT INTO limits SELECT 'S' || n, %d FROM generate_series(0, %d) n;
CREATE FUNCTION admit(k text, m text, a text, s text, ttl interval) RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET enable_bitmapscan = off AS $$
DECLARE
  most_m int := most FROM limits WHERE name = m FOR UPDATE;
  most_a int := most FROM limits WHERE name = a FOR UPDATE;
  most_s int := most FROM limits WHERE name = s FOR UPDATE;
BEGIN
  IF (SELECT count(*) FROM inflight WHERE merchant = m AND expires > now()) >= most_m
  OR (SELECT count(*) FROM inflight WHERE acquirer = a AND expires > now()) >= most_a
  OR (SELECT count(*) FROM inflight WHERE system = s AND expires > now()) >= most_s THEN
    RAISE 'over a limit';
  END IF;
  INSERT INTO inflight VALUES (k, m, a, s, now() + ttl);
END $$`,
	loadgen.MerchantLimit, loadgen.Merchants, loadgen.AcquirerLimit, loadgen.Acquirers, loadgen.SystemLimit, loadgen.Systems)

func startPostgres(ctx context.Context, s settings, at *site.Site) (*subject, error) {
	pool, err := at.Postgres(ctx, s.clients)
	if err == nil {
		_, err = pool.Exec(ctx, schema)
	}
	return &subject{copies: 1, warmUp: time.Second, run: runOn(postgresStore{pool})}, err
}

type postgresStore struct{ *pgxpool.Pool }

func (s postgresStore) Put(ctx context.Context, p loadgen.Payment, ttl time.Duration) error {
	_, err := s.Exec(ctx, `INSERT INTO pending VALUES ($1, $2, now() + $3)
		ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires = excluded.expires`, p.Key, p.Value, ttl)
	return err
}

func (s postgresStore) Get(ctx context.Context, key string) (value string, err error) {
	err = s.QueryRow(ctx, "SELECT value FROM pending WHERE key = $1", key).Scan(&value)
	return value, err
}

func (s postgresStore) Admit(ctx context.Context, p loadgen.Payment, ttl time.Duration) error {
	_, err := s.Exec(ctx, "SELECT admit($1, $2, $3, $4, $5)", p.Key, p.Merchant, p.Acquirer, p.System, ttl)
	return err
}

func (s postgresStore) Release(ctx context.Context, p loadgen.Payment) error {
	_, err := s.Exec(ctx, "DELETE FROM inflight WHERE key = $1", p.Key)
	return err
}

func (s postgresStore) Confirm(ctx context.Context, p loadgen.Payment) (bool, error) {
	tag, err := s.Exec(ctx, "DELETE FROM pending WHERE key = $1 AND expires > now()", p.Key)
	return tag.RowsAffected() == 1, err
}

//go:build integration

package sqlsink

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/plugins/internal/sqltest"
)

func postgres(t testing.TB) database {
	db := sqltest.Postgres(t)
	return database{db.DB, db.URL, "bigserial PRIMARY KEY", "text", "timestamp", "gen_random_uuid()", `"`}
}

func mariadb(t testing.TB) database {
	db := sqltest.MariaDB(t)
	return database{db.DB, db.URL, "bigint AUTO_INCREMENT PRIMARY KEY", "varchar(255) COLLATE utf8mb4_bin", "datetime", "UUID()", "`"}
}

func TestIntegrationPostgreSQL(t *testing.T) { onServer(t, postgres) }
func TestIntegrationMariaDB(t *testing.T)    { onServer(t, mariadb) }

func onServer(t *testing.T, open func(testing.TB) database) {
	t.Parallel()
	db := open(t)
	t.Run("scenarios", func(t *testing.T) { runScenarios(t, db) })
	t.Run("a kill after a commit makes no duplicate", func(t *testing.T) { killAfterACommit(t, db) })
	t.Run("typed columns", func(t *testing.T) { typedColumns(t, db) })
}

// typedColumns needs a database that converts and refuses values, which SQLite hardly does.
func typedColumns(t *testing.T, db database) {
	db.exec(t, "CREATE TABLE typed (id <serial>, k int NOT NULL UNIQUE, price decimal(20,2), code varchar(3), doc json)")
	s := start(t, db, 1, `
plugins:
  sqlsink:
    databases: {main: {url: "<url>"}}
    sinks:
      - {name: typed, database: main, table: typed, key: k, key_column: k, columns: {price: price, code: code, doc: doc}, id_column: id}
      - {name: cache, database: main, table: typed, map: cache, load: true, key_column: k, columns: {price: price, code: code}}`)
	answer := s.expect(t, "PUT", "/v1/sql/typed/messages/m?wait=1m", `
		{"k":"007","price":123456789012345678.91,"code":"042","doc":{"a":[1]}}
		{"k":8,"price":"4111111111111111 Smith"}
		{"k":9,"code":"Smith"}
		{"k":"Smith","code":"a"}`, 200, `"written":1`, `"row":2`, `"row":3`, `"row":4`)
	if strings.Contains(answer, "4111") || strings.Contains(answer, "Smith") {
		t.Errorf("an error quotes a value: %s", answer)
	}
	s.expect(t, "GET", "/v1/sql/typed/messages/m/ids", "", 200, fmt.Sprintf(`"key":"007","id":%q`, db.rows(t, "SELECT id FROM typed")[0]))
	s.expect(t, "GET", "/v1/maps/cache/entries/7", "", 200, `{"code":"042","price":123456789012345678.91}`)
	s.expect(t, "GET", "/v1/maps/cache/entries/7up", "", 404)
}

// BenchmarkMessage times one message of 46,000 rows, from its first byte to the answer that it is
// done, against the same rows inserted one by one, straight into PostgreSQL with no grid between.
func BenchmarkMessage(b *testing.B) {
	const rows = 46_000
	db := postgres(b)
	for _, table := range []string{"batched", "single"} {
		db.exec(b, "CREATE TABLE "+table+" (id bigserial PRIMARY KEY, sink_key text NOT NULL UNIQUE, merchant text, amount bigint, currency text, at timestamptz)")
	}
	s := start(b, db, 3, `
cluster: {shards: 6}
plugins:
  sqlsink:
    databases: {main: {url: "<url>"}}
    sinks:
      - {name: s, database: main, table: batched, key_column: sink_key, id_column: id, columns: {merchant: merchant, amount: amount, currency: currency, at: at}}`)
	body := lines(rows, `{"merchant":"M%[1]d","amount":%[1]d,"currency":"JPY","at":"2026-03-01T09:00:00Z"}`)
	insert, err := db.Prepare("INSERT INTO single (sink_key, merchant, amount, currency, at) VALUES ($1, $2, $3, $4, $5) RETURNING id")
	must(b, err)
	defer insert.Close()

	var message, single time.Duration
	runs := 0
	for ; b.Loop(); runs++ {
		began := time.Now()
		s.expect(b, "PUT", fmt.Sprintf("/v1/sql/s/messages/m%d?wait=1m", runs), body, 200, `"written":46000`)
		message += time.Since(began)

		began = time.Now()
		for row := 1; row <= rows; row++ {
			must(b, insert.QueryRow(fmt.Sprintf("m%d/%d", runs, row), fmt.Sprint("M", row), row, "JPY", "2026-03-01T09:00:00Z").Scan(new(int64)))
		}
		single += time.Since(began)
	}
	db.await(b, "SELECT count(*) FROM batched JOIN single USING (sink_key, merchant, amount, currency, at)", fmt.Sprint(runs*rows))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(message.Seconds()/float64(runs), "s/message")
	b.ReportMetric(single.Seconds()/float64(runs), "s/row-by-row")
	b.ReportMetric(float64(single)/float64(message), "times-as-fast")
}

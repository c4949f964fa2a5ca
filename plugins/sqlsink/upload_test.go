package sqlsink

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugin"
)

func TestABodyIsReadAsPeopleSaveItOrRefusedWithItsCause(t *testing.T) {
	long := `{"a":"` + strings.Repeat("x", maxRow) + `"}`
	for body, want := range map[string]string{
		`{"a":1}` + "\n" + `{"a":2}`:                 `{"a":1} {"a":2}`,
		"\ufeff{\"a\":1}\r\n\r\n{\"a\":2}\r\n":       `{"a":1} {"a":2}`,
		"\ufeff\r\n [ {\"a\":1},\r\n{\"a\":2} ]\r\n": `{"a":1} {"a":2}`,
		"\xff\xfe{\x00}\x00":                         `{}`,
		`[]`:                                         ``,
		`[{"a":1},{"a":2}`:                           `{"a":1} {"a":2} the body ends too early`,
		`{"a":1}{"a":`:                               `{"a":1} the body ends too early`,
		`[{"a":1}] [{"a":2}]`:                        `{"a":1} more follows the array`,
		`{"a":1}]`:                                   `{"a":1} invalid character ']' looking for beginning of value`,
		`a,b`:                                        `invalid character 'a' looking for beginning of value`,
		long:                                         `the limit of a row is 512 KiB`,
		`{"a":"` + long[6:maxRow] + long[6:maxRow] + long[6:]: `the limit of a row is 512 KiB`,
	} {
		var got []string
		for row, err := range readRows(strings.NewReader(body)) {
			if err != nil {
				row = []byte(err.Error())
			}
			got = append(got, string(row))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%.40q: got %.100q, want %q", body, got, want)
		}
	}
}

func TestAnUploadThatBreaksOffLeavesNothingAndThePoolClosesWithTheNode(t *testing.T) {
	t.Parallel()
	db, p := sqlite(t), New().(*sinkPlugin)
	db.exec(t, "CREATE TABLE numbers (k text PRIMARY KEY, n int)")
	s := site{gridtest.Start(t, gridtest.Options{
		Nodes: 1, Plugins: func() []plugin.Plugin { return []plugin.Plugin{p} },
		Config: `plugins: {sqlsink: {databases: {main: {url: "` + db.url + `"}}, sinks: [{name: numbers, database: main, table: numbers, key_column: k, columns: {n: n}}]}}`,
	}), db}
	const path = "/v1/sql/numbers/messages/m"
	rows := lines(partRows+1, `{"n":%d}`)

	s.expect(t, "PUT", path, rows+`{"n":oops}`, 400, "row 2002: invalid character", "no row of this message was accepted")
	s.expect(t, "GET", path, "", 404)
	s.awaitNoParts(t)
	s.expect(t, "PUT", path, "", 400, "expected a JSON array")
	s.expect(t, "PUT", "/v1/sql/other/messages/m", rows, 404, "no sink")
	s.expect(t, "PUT", "/v1/sql/numbers/messages/%7Bm%7D", rows, 400, "id: use up to")

	body, sender := io.Pipe()
	refused := make(chan error)
	go func() {
		_, err := p.setup.Load().sinks["numbers"].accept(context.Background(), "m", body)
		refused <- err
	}()
	_, err := io.WriteString(sender, rows)
	must.OK(t, err)
	gridtest.Eventually(t, "the first part", func() bool {
		n, _ := grid.NewMap[string, []byte](s.Grid(), "sqlsink.parts").Count(t.Context())
		return n == 1
	})
	s.Advance(2 * uploadTimeout)
	s.awaitNoParts(t)
	sender.Close()
	contains(t, (<-refused).Error(), "stalled")

	s.expect(t, "PUT", path+"?wait=1m", rows, 200, `"written":2001`)
	s.Node(0).Stop()
	if open := p.setup.Load().pools["main"].Stats().OpenConnections; open != 0 {
		t.Errorf("%d connections are still open", open)
	}
}

func TestAFaultInTheSettingsIsNamed(t *testing.T) {
	const sink = "name: s, database: main, table: t, key_column: k, "
	for _, c := range [][3]string{
		{"oracle://u:secret@db", sink + "columns: {a: a}", "databases.main.url: expected an address that starts with"},
		{"postgres://u:secret@db:port/x", sink + "columns: {a: a}", "percent-encode"},
		{"mysql://u:secret@db/x?timeout=soon", sink + "columns: {a: a}", "check its port and options"},
		{"mysql://u:secret@db/x?loc=Local", sink + "columns: {a: a}", "leave out parseTime, time_zone and loc"},
		{"postgres://u:secret@db/x?default_query_exec_mode=cache_statement", sink + "columns: {a: a}", "leave out default_query_exec_mode"},
		{"sqlserver://u:secret@db?database=x;encrypt=true", sink + "columns: {a: a}", "check its port and options"},
		{"sqlite:x.db?_busy_timeout=5", sink + "columns: {a: a}", "the options for SQLite are"},
		{"sqlite:x.db?mode=rwc", sink + "columns: {a: a}", "mode must be rw"},
		{`sqlite:x.db", connections: 4, timeout: "1s`, sink + "columns: {a: a}", "leave out connections"},
		{"sqlite:x.db", sink + "columns: {K: a}", "sinks.0.columns: K is the key_column"},
		{"sqlite:x.db", sink + "columns: {a: }", `column "a" needs a field`},
		{"sqlite:x.db", sink + "columns: {a: a}, load: true", "sinks.0.load: needs a map"},
		{"sqlite:x.db", sink + "columns: {a: a}, id_expression: NEWID()", "needs an id_column"},
		{"sqlite:x.db", "name: s, database: other, table: t, key_column: k, columns: {a: a}", `"other" is not under databases`},
	} {
		parsed, err := config.Parse("grid.yaml", []byte(`plugins: {sqlsink: {databases: {main: {url: "`+c[0]+`"}}, sinks: [{`+c[1]+`}]}}`))
		must.OK(t, err)
		err = New().(plugin.Configurer).Configure(parsed.Plugins["sqlsink"])
		if err == nil || !strings.Contains(err.Error(), c[2]) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
}

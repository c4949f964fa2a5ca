// Package sqltest owns the database servers of the plugins' tests. Each is the real program, on
// loopback, with its data in a temporary folder, and ends with its test. A start takes seconds, so
// share one among subtests.
package sqltest

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"syscall"
	"testing"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx"
)

// A Database is an empty database on a running server.
type Database struct {
	*sql.DB        // the test's own connections
	URL     string // as in grid.yaml: postgres://… or mysql://…
}

// Postgres starts PostgreSQL with its default durability.
func Postgres(t testing.TB) Database {
	t.Helper()
	// Debian keeps the server's programs off the PATH.
	programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	initdb := find(t, "postgresql", append(programs, "initdb")...)
	s := newServer(t)
	s.run(initdb, "--pgdata", s.data(), "--username", "paygrid", "--auth", "trust", "--encoding", "UTF8", "--no-locale", "--no-sync")
	s.start(syscall.SIGQUIT, filepath.Join(filepath.Dir(initdb), "postgres"), "-D", s.data(), "-h", "127.0.0.1", "-p", s.port, "-k", "")
	url := fmt.Sprintf("postgres://paygrid@127.0.0.1:%s/postgres?sslmode=disable", s.port)
	return Database{s.connect("pgx", url), url}
}

// MariaDB starts MariaDB with its default durability.
func MariaDB(t testing.TB) Database {
	t.Helper()
	mariadbd := find(t, "mariadb-server", "/usr/sbin/mariadbd", "mariadbd")
	s := newServer(t)
	// Without the grant tables there is nothing to install first.
	s.run("mkdir", "-p", filepath.Join(s.data(), "paygrid"))
	s.start(syscall.SIGKILL, mariadbd, "--no-defaults", "--datadir="+s.data(), "--tmpdir="+s.folder, "--socket="+filepath.Join(s.folder, "socket"),
		"--bind-address=127.0.0.1", "--port="+s.port, "--skip-grant-tables", "--character-set-server=utf8mb4", "--innodb-log-file-size=16M")
	address := "127.0.0.1:" + s.port
	return Database{s.connect("mysql", "paygrid@tcp("+address+")/paygrid"), "mysql://paygrid@" + address + "/paygrid"}
}

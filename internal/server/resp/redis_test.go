package resp_test

import (
	"bufio"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
)

// program returns a command that runs one of Redis's own programs until the test ends.
func program(t *testing.T, name string, args ...string) *exec.Cmd {
	t.Helper()
	if testing.Short() {
		t.Skip("starts another process")
	}
	if _, err := exec.LookPath(name); err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return exec.CommandContext(t.Context(), name, args...)
}

func startRedis(t *testing.T) string {
	addresses, err := localcluster.FreeAddresses(1)
	ok(t, err)
	host, port, _ := net.SplitHostPort(addresses[0])
	server := program(t, "redis-server", "--bind", host, "--port", port, "--save", "", "--dir", t.TempDir())
	log, err := server.StdoutPipe()
	ok(t, err)
	ok(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // it was killed
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if strings.Contains(lines.Text(), "Ready to accept connections") {
			return addresses[0]
		}
	}
	t.Fatal("redis-server did not start")
	return ""
}

// Each capital in brackets stands for a random argument of that kind.
var shapes = strings.Split(`GET [K]|GET [K]|MGET [K] [K] [K]|EXISTS [K] [K]|STRLEN [K]|GETRANGE [K] [N] [N]|TYPE [K]
SET [K] [V]|set [K] [V] [O]|SET [K] [V] [O] [O]|SET [K] [V] [O] [O] [O]|SET [K] [N]|SETNX [K] [V]|SETEX [K] [S] [V]|PSETEX [K] [S]000 [V]
GETSET [K] [V]|MSET [K] [V] [K] [V]|MSETNX {s}[K] [V] {s}[K] [V]|DEL {s}[K] {s}[K]|APPEND [K] [V]
INCR [K]|DECR [K]|INCRBY [K] [N]|DECRBY [K] [N]|INCRBY [K] [V]|DECRBY [K] [V]|DEL [K]|UNLINK [K] [K]|GETDEL [K]
EXPIRE [K] [S]|EXPIRE [K] [S] [C]|PEXPIRE [K] [S]000 [C] [C]|EXPIREAT [K] [A] [C]|PEXPIREAT [K] [A]000|PERSIST [K]|GETEX [K]|GETEX [K] [E]
TTL [K]|PTTL [K]|EXPIRETIME [K]|PEXPIRETIME [K]|KEYS [G]|DBSIZE
PING|PING [V]|ECHO [V]|SELECT 0|GET|GET [K] [K]|SET [K]|MSET [K] [V] [K]|NOSUCH [K]`, "\n")

// A script draws commands. No two deadlines lie within minutes of each other, so that no reply
// depends on how fast a server is.
type script struct {
	*rand.Rand
	shapes  []string
	spans   []int
	oneSlot bool
}

func (s *script) pick(choices ...string) string { return choices[s.IntN(len(choices))] }

func (s *script) span() int {
	span := s.spans[0]
	s.spans = s.spans[1:]
	return 1000 * (1 + span)
}

func (s *script) argument(kind byte) string {
	switch kind {
	case 'K':
		if s.oneSlot {
			return s.pick("{t}a", "{t}b", "orders:{t}a", "{t}c\r\n")
		}
		return s.pick("a", "b", "orders:a", "orders:注文/1", "plain:a", "c\r\n")
	case 'V':
		return s.pick("", "x", "7", "-3", "007", "+1", "-0", "1.5", `{"n":1}`, "山\x00\xff", "9223372036854775807", "-9223372036854775808")
	case 'N':
		return strconv.Itoa(s.IntN(13) - 6)
	case 'S':
		return s.pick("0", "-1", "x", strconv.Itoa(s.span()), strconv.Itoa(s.span()), strconv.Itoa(s.span()), strconv.Itoa(s.span()))
	case 'A':
		return s.pick("1", strconv.Itoa(int(time.Now().Unix())+s.span()), strconv.Itoa(int(time.Now().Unix())+s.span()))
	case 'O':
		return s.fill(s.pick("NX", "XX", "get", "KEEPTTL", "EX [S]", "px [S]000", "EXAT [A]", "PXAT [A]000"))
	case 'E':
		return s.fill(s.pick("PERSIST", "EX "+strconv.Itoa(s.span()), "PXAT [A]000", "KEEPTTL"))
	case 'C':
		return s.pick("NX", "XX", "GT", "lt")
	default:
		return s.pick("*", "orders:*", "*a", "?", "[ab]", "[^a]*", "{s}*", `\a`, "*:注*")
	}
}

func (s *script) fill(shape string) string {
	before, rest, found := strings.Cut(shape, "[")
	if !found {
		return shape
	}
	return before + s.argument(rest[0]) + s.fill(rest[2:])
}

// agree compares replies, but for the wording of errors, the order of keys and the time between the two servers.
func agree(command, ours, theirs string) bool {
	a, b := strings.Split(ours, " "), strings.Split(theirs, " ")
	switch name, _, _ := strings.Cut(command, " "); {
	case theirs[0] == '-':
		return a[0] == b[0]
	case name == "KEYS":
		return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
	case (strings.HasSuffix(name, "TTL") || strings.HasSuffix(name, "EXPIRETIME")) && theirs[1] != '-' && ours[0] == ':':
		x, _ := strconv.ParseFloat(ours[1:], 64)
		y, _ := strconv.ParseFloat(theirs[1:], 64)
		return math.Abs(x-y) < 100 || name[0] == 'P' && math.Abs(x-y) < 100_000
	}
	return ours == theirs
}

func TestRepliesAreThoseOfRedis(t *testing.T) {
	t.Parallel()
	reference := startRedis(t)
	c := startGrid(t, "maps: {orders: {}}")
	for seed, version := range []string{"2", "3", "2"} {
		random := rand.New(rand.NewPCG(uint64(seed), 1))
		s := &script{random, strings.Split(strings.Join(shapes, "|"), "|"), random.Perm(20_000), false}
		ours, theirs := dial(t, c.Node(seed).Addr("resp")), dial(t, reference)
		for _, client := range []*rawClient{ours, theirs} {
			client.expect("HELLO " + version + " -> ")
		}
		var history []string
		for len(history) < 700 {
			pipeline := make([]string, 1+s.IntN(12))
			for i := range pipeline {
				pipeline[i] = s.fill(s.pick(s.shapes...))
			}
			ours.send(pipeline...)
			theirs.send(pipeline...)
			for _, command := range pipeline {
				got, want := ours.reply(), theirs.reply()
				if history = append(history, fmt.Sprintf("%q -> %q", command, want)); !agree(command, got, want) {
					t.Fatalf("seed %d: got %q for the last of\n%s", seed, got, strings.Join(history[max(len(history)-30, 0):], "\n"))
				}
			}
		}
	}
	t.Run("transactions", func(t *testing.T) { compareTransactions(t, c, reference) })
	t.Run("scripts", func(t *testing.T) { compareScripts(t, c, reference) })
	t.Run("notifications", func(t *testing.T) { compareNotifications(t, c, reference) })
}

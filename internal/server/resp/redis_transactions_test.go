package resp_test

import (
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// A pair is one connection to the grid and one to Redis.
type pair struct{ ours, theirs *rawClient }

func dialBoth(t *testing.T, ours, theirs, version string) pair {
	p := pair{dial(t, ours), dial(t, theirs)}
	p.ours.expect("HELLO " + version + " -> ")
	p.theirs.expect("HELLO " + version + " -> ")
	return p
}

var (
	// An error's words, up to the next reply. Those of a script go by their first word alone.
	wording = regexp.MustCompile(`(^| )(-[A-Z]+)( [^ :$+*_-][^ ]*)*`)
	timed   = regexp.MustCompile(`^(P?TTL|P?EXPIRETIME|KEYS|DBSIZE|MSETNX|DEL \{s\})`)
)

func (p pair) same(commands ...string) {
	p.ours.t.Helper()
	p.ours.send(commands...)
	p.theirs.send(commands...)
	p.hear(len(commands), commands...)
}

// hear compares the next replies or messages.
func (p pair) hear(count int, commands ...string) {
	p.ours.t.Helper()
	for i := range count {
		got, want := p.ours.reply(), p.theirs.reply()
		if want[0] == '-' && agree("", got, want) || wording.ReplaceAllString(got, "$1$2") == wording.ReplaceAllString(want, "$1$2") {
			continue
		}
		p.ours.t.Errorf("reply %d to %q:\n got %q\nwant %q", i, commands, got, want)
	}
}

func compareTransactions(t *testing.T, c *gridtest.Cluster, reference string) {
	const (
		state   = "MGET {t}a {t}b orders:{t}a {t}c\r\n"
		lasting = `local t = {} for i, k in ipairs(KEYS) do t[i] = math.floor((redis.call('ttl', k) + 500) / 1000) end return t`
	)
	// What depends on the time is left to the script above, which rounds it.
	usable := slices.DeleteFunc(strings.Split(strings.Join(shapes, "|"), "|"), timed.MatchString)
	usable = append(usable, "MSETNX [K] [V] [K] [V]", "TYPE [K]", "UNWATCH")
	for seed, version := range []string{"2", "3"} {
		random := rand.New(rand.NewPCG(uint64(seed), 2))
		s := &script{random, usable, random.Perm(20_000), true}
		p, other := dialBoth(t, c.Node(seed).Addr("resp"), reference, version), dialBoth(t, c.Node(2).Addr("resp"), reference, version)
		for round := 0; round < 60 && !t.Failed(); round++ {
			commands := make([]string, s.IntN(7))
			for i := range commands {
				commands[i] = s.fill(s.pick(s.shapes...))
			}
			if round%3 == 0 { // the same commands in a script, which gets them as counted lists
				var args []string
				for _, command := range slices.DeleteFunc(commands, func(command string) bool { return command == "UNWATCH" }) {
					args = append(args, strconv.Itoa(strings.Count(command, " ")+1), command)
				}
				p.same(lua(`local t, i = {}, 1 while ARGV[i] do local r = redis.pcall(unpack(ARGV, i + 1, i + ARGV[i])) `+
					`t[#t + 1] = type(r) == 'table' and r.err and 'failed' or r i = i + ARGV[i] + 1 end return t`, strings.Join(append([]string{"0"}, args...), " ")))
			} else {
				p.same(s.fill("WATCH [K]"))
				other.same(s.fill(s.pick("PING", "PING", "SET [K] [V]", "DEL [K]", "GET [K]")))
				p.same(slices.Concat([]string{"MULTI"}, commands, []string{s.pick("EXEC", "EXEC", "EXEC", "EXEC", "DISCARD")})...)
			}
			other.same(state, lua(lasting, "4 "+state[5:]))
		}

		p.same("EXEC", "DISCARD", "MULTI", "MULTI", "WATCH {t}a", "SET {t}a 1", lua("return redis.call('incr', KEYS[1])", "1 {t}a"), lua("error('x')", "0"), "EXEC")
		p.same("MULTI", "SET {t}a 7 EX 100", "TTL {t}a", "EXPIRE {t}a 0", "INCR {t}a", "TTL {t}a", "EXEC", "TTL {t}a", "GET {t}a")
		for _, change := range [][]string{{"SET {t}w 1", "DEL {t}w"}, {"DEL {t}w"}, {"SET {t}x 1"}, {"SET {t}w 1"}, {"SET {t}w 1"}, {"EXPIRE {t}w 1000"}, {"PERSIST {t}w"}, {"PERSIST {t}w"}, {"DEL {t}w"}} {
			p.same("WATCH {t}w")
			for _, command := range change {
				other.same(command)
			}
			p.same("MULTI", "INCR {t}n", "EXEC")
		}
		p.same("WATCH {t}w", "SET {t}w 1", "UNWATCH", "MULTI", "DEL {t}w", "EXEC")
	}
}

func compareScripts(t *testing.T, c *gridtest.Cluster, reference string) {
	const digest = "e0e1f9fabfc9d4800c877a703b823ac0578ff8db" // of "return 1"
	for node, version := range []string{"2", "3"} {
		p, other := dialBoth(t, c.Node(node).Addr("resp"), reference, version), dialBoth(t, c.Node(2).Addr("resp"), reference, version)
		for source := range strings.Lines(string(must.Get(os.ReadFile("testdata/scripts.lua")))) {
			p.same(lua(source, "2 {l}a orders:{l}b 3 x"), "MGET {l}a orders:{l}b", "DEL {l}a orders:{l}b")
		}
		p.same("EVAL return -1", "EVAL return 1", "EVAL return x", "EVALSHA nosuch 0", "SCRIPT LOAD return\t(", "SCRIPT NOSUCH",
			"EVAL_RO return\tredis.call('get','a') 0", "EVAL_RO return\tredis.call('del','a') 0", "SCRIPT LOAD return\t1")
		other.same("SCRIPT EXISTS nosuch "+digest, "EVALSHA "+strings.ToUpper(digest)+" 0", "EVALSHA_RO "+digest+" 0", "SCRIPT FLUSH", "EVALSHA "+digest+" 0")
		p.same("SCRIPT EXISTS "+digest, "EVALSHA "+digest+" 0", "EVAL return\t1 0")
		other.same("EVALSHA "+digest+" 0", "SCRIPT FLUSH ASYNC")
	}
}

func compareNotifications(t *testing.T, c *gridtest.Cluster, reference string) {
	for node, version := range []string{"2", "3"} {
		p, writer := dialBoth(t, c.Node(node).Addr("resp"), reference, version), dialBoth(t, c.Node(2).Addr("resp"), reference, version)
		for _, flags := range []string{"", "?", "Ex", "xgE$", "KEA"} {
			writer.same("CONFIG SET notify-keyspace-events " + flags)
			p.same("CONFIG GET notify-keyspace-events")
		}
		p.same("UNSUBSCRIBE", "SUBSCRIBE __keyevent@0__:del", "SUBSCRIBE __keyevent@0__:del", "PSUBSCRIBE __keyspace@0__:orders:n*", "PING", "PING x", "GET n")
		writer.same("SET orders:n 1", "SET orders:n 2", "SET unheard 1", "DEL orders:n")
		p.hear(4)
		writer.same("DEL unheard")
		p.hear(1)
		p.same("PUNSUBSCRIBE", "UNSUBSCRIBE", "PING")

		writer.same("CONFIG SET notify-keyspace-events Ex")
		p.same("PSUBSCRIBE __key*__:*")
		writer.same("SET n 1 PX 1")
		p.hear(1)
	}
}

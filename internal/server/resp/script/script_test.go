package script

import (
	"errors"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func evaluate(t *testing.T, source string, limit time.Duration, room func(int) error) (string, error) {
	t.Helper()
	program, err := Compile(source)
	must.OK(t, err)
	reply, err := program.Run(t.Context(), Call{
		Limit: limit, Long: make(chan struct{}, 1), Room: room,
		Do: func([]string, bool) ([]byte, error) { return []byte("+OK\r\n"), nil },
	})
	return string(reply), err
}

func unlimited(int) error { return nil }

func TestNoScriptOutlastsItsTime(t *testing.T) {
	for _, source := range []string{
		`while true do end`,
		`while true do pcall(function() while true do end end) end`,
		`local function spin() while true do end end xpcall(spin, spin) return 1`,
		`return pcall(string.find, ('a'):rep(60), ('a*'):rep(30) .. 'b')`,
		`return ('a'):rep(1e6):match('.-.-.-b')`,
		`return ('('):rep(1e6):find('%b()')`,
		`return ('a'):rep(8e6):find(('a'):rep(4e6) .. 'b', 1, true)`,
		`local s, t = ('a'):rep(8e6), {} for i = 1, 2e4 do t[i] = s:sub(i) end table.sort(t)`,
	} {
		if reply, err := evaluate(t, source, 30*time.Millisecond, unlimited); !errors.Is(err, ErrTime) {
			t.Errorf("%s: got %.80q, %v", source, reply, err)
		}
	}
}

// Each script is stopped at a small budget, and what it keeps by then is compared with what it was charged.
func TestAScriptIsChargedForAllThatItKeeps(t *testing.T) {
	const budget = 2 << 20
	errFull := errors.New("full")
	live := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	for _, body := range []string{
		`s = s .. s`, `t[i] = i + 0.5 for j = 1, 32 do x = j + 0.5 end`, `t[i .. ''] = true`, `t = {t}`, `t = {next = t}`, `t = {[i * 1000] = t}`,
		`local u = {} u.next = t t = u`, `local u = {} function u:f() end t[i] = u`, `table.insert(t, i)`, `rawset(t, i * 1000, 1)`,
		`setmetatable({}, {__newindex = t})[i * 1000] = 1`, `t[i], t[-i] = 1, 2`, `t = {t, unpack({}, 1, 5000)}`,
		`local p = x x = function() return p end`, `local p = x local function f() return p end x = f`,
		`t[i * 16] = (function(...) return arg end)(unpack({}, 1, 500)) or 1`, `t[i] = select(2, pcall(error, s))`,
		`t[i] = s:upper()`, `t[i] = s:rep(2)`, `t[i] = s:gsub('^.', '%0%0')`, `t[i] = ('%s%q'):format(s, s)`, `t[i] = table.concat({1, 2}, s)`,
		`t[i] = s:gmatch('.')`, `t[i] = redis.call('ping')`, `t[i] = redis.error_reply(s)`,
	} {
		before, charged, kept := live(), 0, 0
		_, err := evaluate(t, `local s, t, x = ('x'):rep(5000), {} for i = 1, 1e9 do `+body+` end`, time.Minute, func(n int) error {
			if charged += n; charged < budget {
				return nil
			}
			kept = live() - before
			return errFull
		})
		if !errors.Is(err, errFull) || kept > budget*5/4 {
			t.Errorf("%s: kept %d bytes, and ended with %v", body, kept, err)
		}
	}
}

func TestOneStepCannotPassABound(t *testing.T) {
	for source, want := range map[string]error{
		`return pcall(string.rep, 'x', 1e18)`: ErrMemory,
		`local t = {} t[6e7] = 1`:             ErrMemory,
		`return {[6e7] = 1}`:                  ErrMemory,
		`table.insert({}, 6e7, 1)`:            ErrMemory,
		`local s = ('x'):rep(1e6) return table.concat({s:byte(1, 99)}, s)`: ErrMemory,
		`return ('x'):rep(17e6)`:         ErrReply,
		`local t = {} t[1] = t return t`: ErrReply,
	} {
		if reply, err := evaluate(t, source, time.Minute, unlimited); !errors.Is(err, want) {
			t.Errorf("%s: got %.80q, %v", source, reply, err)
		}
	}
}

func TestAScriptReachesNothingOutside(t *testing.T) {
	sources := map[string]string{
		`local function f() return 1 + f() end return f()`:      "stack overflow",
		`local function f() return f() end return f()`:          "stack overflow",
		`return ('%999999999d'):format(1)`:                      "invalid option",
		`return ('a'):rep(300):find(('a?'):rep(300))`:           "too complex",
		`return ('').dump(type)`:                                "non-function",
		`return unpack({}, 1, 1e9)`:                             "overflow",
		`local function f() error(select(2, pcall(f))) end f()`: "stack overflow",
		`x = 1`: "readonly",
	}
	for name := range strings.FieldsSeq("os io debug package require module dofile loadfile load loadstring print coroutine channel getfenv setfenv collectgarbage newproxy _printregs") {
		sources["return "+name] = "nonexistent global"
	}
	for source, want := range sources {
		if reply, err := evaluate(t, source, time.Minute, unlimited); err != nil || !strings.HasPrefix(reply, "-ERR") || !strings.Contains(reply, want) {
			t.Errorf("%s: got %.200q, %v", source, reply, err)
		}
	}
	for range 2 {
		const source = `local seen = rawget(_G, 'x') or string.x or getmetatable('').x rawset(_G, 'x', 1) string.x = 1 getmetatable('').x = 1 return seen`
		if reply, err := evaluate(t, source, time.Minute, unlimited); reply != "$-1\r\n" {
			t.Errorf("a run found what another left: %q, %v", reply, err)
		}
	}
	for _, source := range []string{"return (", "\x1bLua", "return " + strings.Repeat("not ", 5000) + "1", strings.Repeat(" ", MaxSource+1)} {
		if _, err := Compile(source); err == nil {
			t.Errorf("%.20q was compiled", source)
		}
	}
}

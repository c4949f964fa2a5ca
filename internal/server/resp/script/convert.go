package script

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/tidwall/redcon"
	lua "github.com/yuin/gopher-lua"
)

const (
	maxReplyDepth = 64
	maxError      = 4 << 10
)

// decode turns the first of this port's own replies into a value.
func (r *run) decode(replies string) (value lua.LValue, rest string) {
	line, rest, _ := strings.Cut(replies, "\r\n")
	n, _ := strconv.ParseInt(line[1:], 10, 64) // not every kind has a number
	switch kind := line[0]; {
	case kind == '+':
		return r.record("ok", lua.LString(line[1:])), rest
	case kind == '-':
		return r.record("err", lua.LString(line[1:])), rest
	case kind == ':':
		return lua.LNumber(n), rest
	case kind == '_':
		return lua.LNil, rest
	case n < 0:
		return lua.LFalse, rest
	case kind == '$':
		return lua.LString(rest[:n]), rest[n+2:]
	}
	r.charge(objectSize + int(n)*slotSize)
	list := r.state.CreateTable(int(n), 0)
	for i := range int(n) {
		value, rest = r.decode(rest)
		list.RawSetInt(i+1, value)
	}
	return list, rest
}

// field returns a string that a table has under a key.
func field(value lua.LValue, key string) (string, bool) {
	table, ok := value.(*lua.LTable)
	if !ok {
		return "", false
	}
	s, ok := table.RawGetString(key).(lua.LString)
	return string(s), ok
}

// encodeRaised returns the reply of a script that ended in an error.
func encodeRaised(raised lua.LValue) []byte {
	if message, worded := field(raised, "err"); worded {
		return redcon.AppendError(nil, message[:min(len(message), maxError)])
	}
	message := text(raised)
	return redcon.AppendError(nil, "ERR "+message[:min(len(message), maxError)])
}

// fit makes sure that a reply may grow by a value with a text.
func (r *run) fit(out []byte, s string) {
	if len(out)+len(s) > maxReply {
		r.must(ErrReply)
	}
	r.tick()
	r.charge(2*len(s) + 16)
}

// encode appends a value as Redis would reply with it.
func (r *run) encode(out []byte, value lua.LValue, depth int) []byte {
	if r.fit(out, ""); depth > maxReplyDepth {
		r.must(ErrReply)
	}
	switch v := value.(type) {
	case lua.LString:
		r.fit(out, string(v))
		return redcon.AppendBulkString(out, string(v))
	case lua.LNumber:
		if !(math.Abs(float64(v)) < math.MaxInt64) {
			return redcon.AppendInt(out, math.MinInt64)
		}
		return redcon.AppendInt(out, int64(v))
	case *lua.LTable:
		return r.encodeTable(out, v, depth+1)
	case lua.LBool:
		switch {
		case r.resp3 && r.RESP3:
			return fmt.Appendf(out, "#%.1s\r\n", v.String())
		case bool(v):
			return redcon.AppendInt(out, 1)
		case r.resp3:
			return redcon.AppendInt(out, 0)
		}
	}
	if r.RESP3 {
		return append(out, "_\r\n"...)
	}
	return redcon.AppendNull(out)
}

func (r *run) encodeTable(out []byte, table *lua.LTable, depth int) []byte {
	if message, ok := field(table, "err"); ok {
		r.fit(out, message)
		return redcon.AppendError(out, message)
	}
	if status, ok := field(table, "ok"); ok {
		r.fit(out, status)
		return redcon.AppendString(out, status)
	}
	if n, ok := table.RawGetString("double").(lua.LNumber); ok {
		if r.RESP3 {
			return fmt.Appendf(out, ",%s\r\n", formatNumber(n, 17))
		}
		return redcon.AppendBulkString(out, formatNumber(n, 17))
	}
	var items []lua.LValue
	add := func(values ...lua.LValue) {
		r.charge(len(values) * slotSize)
		items = append(items, values...)
	}
	kind, width := '*', 1
	if pairs, ok := table.RawGetString("map").(*lua.LTable); ok {
		kind, width = '%', 2
		pairs.ForEach(func(key, value lua.LValue) { add(key, value) })
	} else if members, ok := table.RawGetString("set").(*lua.LTable); ok {
		kind = '~'
		members.ForEach(func(key, _ lua.LValue) { add(key) })
	} else {
		for i := 1; table.RawGetInt(i) != lua.LNil; i++ {
			add(table.RawGetInt(i))
		}
	}
	if !r.RESP3 {
		kind, width = '*', 1
	}
	out = fmt.Appendf(out, "%c%d\r\n", kind, len(items)/width)
	for _, item := range items {
		out = r.encode(out, item, depth)
	}
	return out
}

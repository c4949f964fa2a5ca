package script

import (
	"math"
	"math/rand/v2"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

type functions = map[string]lua.LGFunction

// openLibraries gives the script those of gopher-lua's functions that are named here. They reach
// nothing outside, and take little time and memory. The others are replaced, or left out.
func (r *run) openLibraries() {
	l := r.state
	open := func(library lua.LGFunction, kept string, replaced functions) (fresh, stock *lua.LTable) {
		stock, fresh = r.call(l.NewFunction(library)).(*lua.LTable), l.NewTable()
		for name := range strings.FieldsSeq(kept) {
			fresh.RawSetString(name, stock.RawGetString(name))
		}
		return l.SetFuncs(fresh, replaced), stock
	}
	globals, _ := open(lua.OpenBase, "_VERSION assert error getmetatable ipairs next pairs rawequal rawget select setmetatable type unpack", functions{
		"pcall": r.pcall, "xpcall": r.xpcall, "rawset": r.rawset, "tonumber": toNumber, "tostring": toString,
	})
	texts, _ := open(lua.OpenString, "len sub", r.stringFunctions())
	tables, stock := open(lua.OpenTable, "getn maxn remove", functions{"concat": r.tableConcat, "insert": r.tableInsert})
	tables.RawSetString("sort", l.NewClosure(r.tableSort, stock.RawGetString("sort")))
	numbers, _ := open(lua.OpenMath, "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp ldexp log log10 max min modf pi pow rad sin sinh sqrt tan tanh", randomFunctions())
	numbers.RawSetString("huge", lua.LNumber(math.Inf(1)))

	for library, name := range map[*lua.LTable]string{globals: "unpack", texts: "sub", tables: "remove"} {
		function := library.RawGetString(name).(*lua.LFunction)
		function.GFunction = coercing(function.GFunction, 2)
	}
	numbers.ForEach(func(_, value lua.LValue) {
		if function, ok := value.(*lua.LFunction); ok {
			function.GFunction = coercing(function.GFunction, 1)
		}
	})

	for name, value := range map[string]lua.LValue{
		"_G": globals, "string": texts, "table": tables, "math": numbers, "redis": r.redisLibrary(), "KEYS": r.list(r.Keys), "ARGV": r.list(r.Args),
	} {
		globals.RawSetString(name, value)
	}
	l.SetMetatable(lua.LString(""), r.record("__index", texts))
	globals.Metatable = l.SetFuncs(l.CreateTable(0, 2), functions{
		"__index":    refusal("Script attempted to access nonexistent global variable '%.64s'"),
		"__newindex": refusal("Attempt to modify a readonly table: declare '%.64s' as local"),
	})
	l.G.Global, l.Env = globals, globals
}

func refusal(format string) lua.LGFunction {
	return func(l *lua.LState) int {
		l.RaiseError(format, l.Get(2).String())
		return 0
	}
}

func (r *run) list(texts []string) *lua.LTable {
	r.charge(len(texts) * slotSize)
	list := r.state.CreateTable(len(texts), 0)
	for _, text := range texts {
		list.Append(lua.LString(text))
	}
	return list
}

// record returns a table with one field.
func (r *run) record(key string, value lua.LValue) *lua.LTable {
	r.charge(objectSize + 2*fieldSize)
	record := r.state.CreateTable(0, 1)
	record.RawSetString(key, value)
	return record
}

// caught returns an error as the script gets it: as in Redis, that of a command is its text.
func (r *run) caught(raised lua.LValue) lua.LValue {
	r.must(r.fatal)
	if message, ok := field(raised, "err"); ok {
		return lua.LString(message)
	} else if message, ok := raised.(lua.LString); ok {
		r.charge(objectSize + len(message))
	}
	return raised
}

func (r *run) pcall(l *lua.LState) int {
	if raised := r.protect(l.CheckAny(1), 2); raised != nil {
		return push(l, lua.LFalse, r.caught(raised))
	}
	l.Insert(lua.LTrue, 1)
	return l.GetTop()
}

func (r *run) xpcall(l *lua.LState) int {
	handler := l.CheckFunction(2)
	if raised := r.protect(l.Get(1), l.GetTop()+1); raised != nil {
		r.caught(raised)
		return push(l, lua.LFalse, r.call(handler, raised))
	}
	l.Insert(lua.LTrue, 1)
	return l.GetTop()
}

// protect calls a function with the arguments from one on. It puts the results in their place, or returns what
// was raised. The call has a stack of its own, as an error cuts every closure on its stack off from the
// variables that it shares.
func (r *run) protect(function lua.LValue, from int) lua.LValue {
	caller := r.state
	if r.depth == maxProtected {
		caller.RaiseError("stack overflow")
	} else if r.depth == len(r.stacks) {
		r.charge(firstRoom + maxStack*16*min(r.depth, 1))
		caller.RemoveContext() // which the thread would wrap
		thread, _ := caller.NewThread()
		caller.SetContext(r)
		thread.SetContext(r)
		r.stacks = append(r.stacks, thread)
	}
	callee := r.stacks[r.depth]
	r.state, r.depth = callee, r.depth+1
	defer func() { r.state, r.depth = caller, r.depth-1 }()
	callee.SetTop(0)
	callee.Push(function)
	caller.XMoveTo(callee, caller.GetTop()-from+1)
	if failure := raisedIn(callee.PCall(callee.GetTop()-1, lua.MultRet, nil)); failure != nil {
		return failure
	}
	caller.SetTop(0)
	callee.XMoveTo(caller, callee.GetTop())
	return nil
}

func (r *run) rawset(l *lua.LState) int {
	r.store(l.CheckTable(1), l.CheckAny(2), l.CheckAny(3))
	return push(l, l.Get(1))
}

func (r *run) tableInsert(l *lua.LState) int {
	table := l.CheckTable(1)
	end := table.Len() + 1
	place, value := end, l.CheckAny(2)
	if l.GetTop() > 2 {
		place, value = optInt(l, 2, end), l.Get(3)
	}
	for i := end; i > max(place, 1); i-- {
		r.tick()
		r.store(table, lua.LNumber(i), table.RawGetInt(i-1))
	}
	r.store(table, lua.LNumber(place), value)
	return 0
}

func (r *run) tableConcat(l *lua.LState) int {
	table, separator := l.CheckTable(1), ""
	if l.Get(2) != lua.LNil {
		separator = checkText(l, 2)
	}
	var parts []string
	for i, last := optInt(l, 3, 1), optInt(l, 4, table.Len()); i <= last; i++ {
		item := table.RawGet(lua.LNumber(i))
		if !lua.LVCanConvToString(item) {
			l.RaiseError("invalid value (%s) at index %d in table for 'concat'", item.Type(), i)
		}
		r.charge(slotSize)
		parts = append(parts, text(item))
	}
	return push(l, r.join(parts, separator))
}

// tableSort has gopher-lua sort with a comparison that watches the time.
func (r *run) tableSort(l *lua.LState) int {
	table, less := l.CheckTable(1), l.OptFunction(2, nil)
	r.call(l.Get(lua.UpvalueIndex(1)), table, l.NewFunction(func(l *lua.LState) int {
		if r.tick(); less != nil {
			return push(l, r.call(less, l.Get(1), l.Get(2)))
		}
		return push(l, lua.LBool(l.LessThan(l.Get(1), l.Get(2))))
	}))
	return 0
}

// randomFunctions has a generator of its own, as gopher-lua's would seed that of the process.
func randomFunctions() functions {
	source := rand.NewPCG(rand.Uint64(), 0)
	return functions{
		"randomseed": func(l *lua.LState) int {
			source.Seed(uint64(checkNumber(l, 1)), 0)
			return 0
		},
		"random": func(l *lua.LState) int {
			if l.GetTop() == 0 {
				return push(l, lua.LNumber(rand.New(source).Float64()))
			}
			low, high := 1, optInt(l, 1, 0)
			if l.GetTop() > 1 {
				low, high = high, optInt(l, 2, 0)
			}
			if low > high {
				l.ArgError(l.GetTop(), "interval is empty")
			}
			return push(l, lua.LNumber(low+rand.New(source).IntN(high-low+1)))
		},
	}
}

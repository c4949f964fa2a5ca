package script

import (
	"math"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// What gopher-lua's objects take, with the room that they grow into.
const (
	objectSize = 256
	slotSize   = 64      // in a table's array, which also has every slot below the highest
	fieldSize  = 256     // in its hash
	arraySize  = 512     // its first slot
	hashSize   = 3 << 10 // its first field
	pageSize   = 256     // that a computed number shares with others, and keeps alive
)

// A shape is what a table has been charged for.
type shape struct {
	slots  int
	hashed bool
}

// charge counts bytes before they are allocated, or just after if they have a small bound.
func (r *run) charge(bytes int) {
	if bytes > maxMemory-r.allocated {
		r.must(ErrMemory)
	}
	if r.allocated += bytes; r.allocated > r.room {
		more := r.allocated - r.room + roomStep
		r.room += more
		r.wait(func() error { return r.Room(more) })
	}
}

// slotOf returns the place of a key in a table's array, or 0 if it goes to the hash.
func slotOf(key lua.LValue) int {
	if n, ok := key.(lua.LNumber); ok && n >= 1 && n < lua.LNumber(lua.MaxArrayIndex) && n == lua.LNumber(int(n)) {
		return int(n)
	}
	return 0
}

// grow charges for a key that is about to be stored.
func (r *run) grow(table *lua.LTable, key lua.LValue) {
	was := r.tables[table]
	now, size := was, 0
	switch slot := slotOf(key); {
	case slot > 0:
		now.slots = max(was.slots, slot)
		if size = (now.slots - was.slots) * slotSize; was.slots == 0 {
			size += arraySize
		}
	case !was.hashed:
		now.hashed, size = true, hashSize
	case table.RawGet(key) == lua.LNil:
		size = fieldSize
	}
	if r.charge(size); now != was {
		r.tables[table] = now
	}
}

// unpaged copies a number out of its page.
func unpaged(value lua.LValue) lua.LValue {
	if n, ok := value.(lua.LNumber); ok {
		return lua.LNumber(math.Float64frombits(math.Float64bits(float64(n))))
	}
	return value
}

func (r *run) store(table *lua.LTable, key, value lua.LValue) {
	if n, ok := key.(lua.LNumber); key == lua.LNil || ok && math.IsNaN(float64(n)) {
		r.state.RaiseError("table index is nil or NaN")
	}
	if value != lua.LNil || table.RawGet(key) != lua.LNil {
		r.grow(table, key)
		table.RawSet(unpaged(key), unpaged(value))
	}
}

// set is "object[key] = value".
func (r *run) set(l *lua.LState) int {
	object, key, value := l.Get(1), l.Get(2), l.Get(3)
	for range lua.MaxTableGetLoop {
		table, isTable := object.(*lua.LTable)
		handler := l.GetMetaField(object, "__newindex")
		switch {
		case isTable && (handler == lua.LNil || table.RawGet(key) != lua.LNil):
			r.store(table, key, value)
			return 0
		case handler == lua.LNil:
			l.RaiseError("attempt to index a %s value", object.Type())
		case handler.Type() == lua.LTFunction:
			r.call(handler, object, key, value)
			return 0
		}
		object = handler
	}
	l.RaiseError("loop in settable")
	return 0
}

// key passes on the key of "{[key] = value}".
func (r *run) key(l *lua.LState) int {
	r.charge(slotOf(l.Get(1))*slotSize + hashSize)
	return 1
}

// made passes on a new function, or a new table, which comes with the number of its items.
func (r *run) made(l *lua.LState) int {
	size := objectSize
	switch made := l.Get(1).(type) {
	case *lua.LFunction:
		size += len(made.Upvalues) * (slotSize + pageSize)
	case *lua.LTable:
		size += l.CheckInt(2) * slotSize
		made.ForEach(func(key, value lua.LValue) {
			if slotOf(key) == 0 {
				size += 2 * fieldSize
			}
			if value.Type() == lua.LTNumber {
				size += pageSize
			}
		})
	}
	r.charge(size)
	l.SetTop(1)
	return 1
}

// spread passes on the last items of "{f()}".
func (r *run) spread(l *lua.LState) int {
	r.charge(arraySize + l.GetTop()*slotSize)
	return l.GetTop()
}

// concat is "a .. b .. c".
func (r *run) concat(l *lua.LState) int {
	for l.GetTop() > 1 {
		top, from := l.GetTop(), l.GetTop()+1
		for from > 1 && lua.LVCanConvToString(l.Get(from-1)) {
			from--
		}
		var joined lua.LValue
		if from < top {
			parts := make([]string, top-from+1)
			for i := range parts {
				parts[i] = text(l.Get(from + i))
			}
			joined = r.join(parts, "")
		} else {
			from = top - 1
			joined = r.concatObjects(l.Get(from), l.Get(top))
		}
		l.SetTop(from - 1)
		l.Push(joined)
	}
	return 1
}

func (r *run) concatObjects(a, b lua.LValue) lua.LValue {
	for _, operand := range []lua.LValue{a, b} {
		if handler := r.state.GetMetaField(operand, "__concat"); handler != lua.LNil {
			return r.call(handler, a, b)
		}
	}
	r.state.RaiseError("attempt to concatenate a %s value and a %s value", a.Type(), b.Type())
	return nil
}

func (r *run) join(parts []string, separator string) lua.LString {
	for _, part := range parts {
		r.charge(len(part) + len(separator))
	}
	return lua.LString(strings.Join(parts, separator))
}

// call returns a function's first result.
func (r *run) call(function lua.LValue, args ...lua.LValue) lua.LValue {
	r.state.Push(function)
	r.state.Call(push(r.state, args...), 1)
	defer r.state.Pop(1)
	return r.state.Get(-1)
}

func push(l *lua.LState, values ...lua.LValue) int {
	for _, value := range values {
		l.Push(value)
	}
	return len(values)
}

package script

import (
	"math"
	"strconv"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

// Numbers are read and written here, because gopher-lua takes an amount like "0100" for octal, and in
// many places takes no string for a number, though all of ARGV are strings.

// formatNumber is C's %.*g.
func formatNumber(n lua.LNumber, digits int) string {
	return strings.TrimPrefix(strings.ToLower(strconv.FormatFloat(float64(n), 'g', digits, 64)), "+")
}

// text returns a string, or a number as Lua 5.1 writes it.
func text(value lua.LValue) string {
	if n, ok := value.(lua.LNumber); ok {
		return formatNumber(n, 14)
	}
	return value.String()
}

func checkText(l *lua.LState, i int) string {
	l.CheckTypes(i, lua.LTString, lua.LTNumber)
	return text(l.Get(i))
}

// parseNumber returns a number, or nil.
func parseNumber(digits string, base int) lua.LValue {
	if digits = strings.TrimSpace(digits); strings.HasPrefix(digits, "0x") || strings.HasPrefix(digits, "0X") {
		digits, base = digits[2:], 16
	}
	if base != 10 {
		if n, err := strconv.ParseInt(digits, base, 64); err == nil {
			return lua.LNumber(n)
		}
	} else if n, err := strconv.ParseFloat(digits, 64); err == nil && !strings.Contains(digits, "_") {
		return lua.LNumber(n)
	}
	return lua.LNil
}

// coerce turns an argument that is a string of digits into its number.
func coerce(l *lua.LState, i int) {
	if digits, ok := l.Get(i).(lua.LString); ok {
		if n := parseNumber(string(digits), 10); n != lua.LNil {
			l.Replace(i, n)
		}
	}
}

// coercing returns a function whose arguments are numbers, from one on.
func coercing(function lua.LGFunction, from int) lua.LGFunction {
	return func(l *lua.LState) int {
		for i := from; i <= l.GetTop(); i++ {
			coerce(l, i)
		}
		return function(l)
	}
}

func checkNumber(l *lua.LState, i int) lua.LNumber {
	coerce(l, i)
	return l.CheckNumber(i)
}

func optInt(l *lua.LState, i, otherwise int) int {
	if l.Get(i) == lua.LNil {
		return otherwise
	}
	return int(max(min(checkNumber(l, i), math.MaxInt32), math.MinInt32))
}

func toString(l *lua.LState) int {
	if n, ok := l.CheckAny(1).(lua.LNumber); ok {
		return push(l, lua.LString(text(n)))
	}
	return push(l, l.ToStringMeta(l.Get(1)))
}

func toNumber(l *lua.LState) int {
	value, base := l.CheckAny(1), optInt(l, 2, 10)
	if value.Type() == lua.LTNumber && base == 10 {
		return push(l, value)
	}
	return push(l, parseNumber(text(value), base))
}

package script

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	lua "github.com/yuin/gopher-lua"
)

func (r *run) stringFunctions() functions {
	edit := func(change func([]byte)) lua.LGFunction {
		return func(l *lua.LState) int {
			s := checkText(l, 1)
			r.charge(2 * len(s))
			bytes := []byte(s)
			change(bytes)
			return push(l, lua.LString(bytes))
		}
	}
	flipCase := func(first, last byte) func([]byte) {
		return func(bytes []byte) {
			for i, c := range bytes {
				if first <= c && c <= last {
					bytes[i] ^= 'a' - 'A'
				}
			}
		}
	}
	return functions{
		"lower": edit(flipCase('A', 'Z')), "upper": edit(flipCase('a', 'z')), "reverse": edit(slices.Reverse[[]byte]),
		"byte": stringByte, "char": r.char, "rep": r.repeat, "format": r.format,
		"find": r.find, "match": r.match, "gmatch": r.gmatch, "gsub": r.gsub,
	}
}

// position reads an index that may count from the end.
func position(l *lua.LState, arg, otherwise int, s string) int {
	i := optInt(l, arg, otherwise)
	if i < 0 {
		return max(len(s)+i+1, 0)
	}
	return i
}

func stringByte(l *lua.LState) (count int) {
	s := checkText(l, 1)
	first := position(l, 2, 1, s)
	for i, last := max(first, 1), min(position(l, 3, first, s), len(s)); i <= last; i++ {
		count += push(l, lua.LNumber(s[i-1]))
	}
	return count
}

func (r *run) char(l *lua.LState) int {
	r.charge(l.GetTop())
	bytes := make([]byte, l.GetTop())
	for i := range bytes {
		code := optInt(l, i+1, -1)
		if code < 0 || code > 255 {
			l.ArgError(i+1, "invalid value")
		}
		bytes[i] = byte(code)
	}
	return push(l, lua.LString(bytes))
}

func (r *run) repeat(l *lua.LState) int {
	s, count := checkText(l, 1), max(optInt(l, 2, 0), 0)
	r.charge(len(s) * count)
	return push(l, lua.LString(strings.Repeat(s, count)))
}

// A builder is a string whose growth is charged.
type builder struct {
	run *run
	strings.Builder
}

func (b *builder) add(s string) {
	b.run.tick()
	b.run.charge(2 * len(s))
	b.WriteString(s)
}

// As in Lua, a width or a precision has two digits at most.
var (
	directive = regexp.MustCompile(`^%[-+ #0]{0,5}\d{0,2}(\.\d{0,2})?[%cdiuoxXeEfgGqs]`)
	quoter    = strings.NewReplacer(`"`, `\"`, `\`, `\\`, "\n", "\\\n", "\r", `\r`, "\x00", `\000`)
)

func (r *run) format(l *lua.LState) int {
	out := builder{run: r}
	for rest, arg := checkText(l, 1), 2; ; {
		i := strings.IndexByte(rest, '%')
		if i < 0 {
			out.add(rest)
			return push(l, lua.LString(out.String()))
		}
		out.add(rest[:i])
		spec := directive.FindString(rest[i:min(i+16, len(rest))])
		if rest = rest[i+len(spec):]; spec == "" {
			l.RaiseError("invalid option to 'format'")
		} else if spec == "%%" {
			out.add("%")
		} else {
			out.add(r.formatOne(spec[:len(spec)-1], spec[len(spec)-1:], arg))
			arg++
		}
	}
}

func (r *run) formatOne(flags, verb string, arg int) string {
	l := r.state
	switch verb {
	case "s":
		return fmt.Sprintf(flags+verb, checkText(l, arg))
	case "q":
		r.charge(4 * len(checkText(l, arg)))
		return `"` + quoter.Replace(checkText(l, arg)) + `"`
	case "c":
		return string([]byte{byte(checkNumber(l, arg))})
	case "d", "i":
		return fmt.Sprintf(flags+"d", int64(checkNumber(l, arg)))
	case "u", "o", "x", "X":
		return fmt.Sprintf(flags+strings.Replace(verb, "u", "d", 1), uint64(int64(checkNumber(l, arg))))
	}
	if !strings.Contains(flags, ".") {
		flags += ".6"
	}
	return fmt.Sprintf(flags+verb, float64(checkNumber(l, arg)))
}

func (r *run) find(l *lua.LState) int {
	m := r.matcher(l)
	m.plain = lua.LVAsBool(l.Get(4))
	start, end := m.search(min(max(position(l, 3, 1, m.subject), 1)-1, len(m.subject)))
	if start < 0 {
		return push(l, lua.LNil)
	}
	return push(l, lua.LNumber(start+1), lua.LNumber(end)) + push(l, m.values()...)
}

func (r *run) match(l *lua.LState) int {
	m := r.matcher(l)
	start, end := m.search(min(max(position(l, 3, 1, m.subject), 1)-1, len(m.subject)))
	if start < 0 {
		return push(l, lua.LNil)
	}
	return push(l, m.valuesOr(start, end)...)
}

func (r *run) gmatch(l *lua.LState) int {
	r.charge(hashSize)
	m, from := r.matcher(l), 0
	return push(l, l.NewFunction(func(l *lua.LState) int {
		start, end := m.search(from)
		if start < 0 {
			return 0
		}
		from = max(end, start+1)
		return push(l, m.valuesOr(start, end)...)
	}))
}

func (r *run) gsub(l *lua.LState) int {
	l.CheckTypes(3, lua.LTString, lua.LTNumber, lua.LTTable, lua.LTFunction)
	m, out := r.matcher(l), builder{run: r}
	copied, count := 0, 0
	for from, most := 0, optInt(l, 4, len(m.subject)+1); count < most && (count == 0 || !m.anchored); count++ {
		start, end := m.search(from)
		if start < 0 {
			break
		}
		out.add(m.subject[copied:start])
		r.replace(&out, l.Get(3), m.subject[start:end], m.valuesOr(start, end))
		copied, from = end, max(end, start+1)
	}
	out.add(m.subject[copied:])
	return push(l, lua.LString(out.String()), lua.LNumber(count))
}

func (r *run) replace(out *builder, with lua.LValue, whole string, captures []lua.LValue) {
	switch with.Type() {
	case lua.LTTable:
		with = r.state.GetTable(with, captures[0])
	case lua.LTFunction:
		with = r.call(with, captures...)
	default:
		r.expand(out, text(with), whole, captures)
		return
	}
	if lua.LVIsFalse(with) {
		out.add(whole)
	} else if lua.LVCanConvToString(with) {
		out.add(text(with))
	} else {
		r.state.RaiseError("invalid replacement value (a %s)", with.Type())
	}
}

func (r *run) expand(out *builder, template, whole string, captures []lua.LValue) {
	for {
		before, after, _ := strings.Cut(template, "%")
		if out.add(before); after == "" {
			return
		}
		switch n := int(after[0]) - '0'; {
		case n < 0 || n > 9:
			out.add(after[:1])
		case n == 0:
			out.add(whole)
		case n <= len(captures):
			out.add(text(captures[n-1]))
		default:
			r.state.RaiseError("invalid capture index")
		}
		template = after[1:]
	}
}

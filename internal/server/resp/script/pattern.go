package script

import (
	"strings"

	lua "github.com/yuin/gopher-lua"
)

const (
	maxCaptures = 32
	maxChoices  = 200 // that one match has open

	// The end of a capture that has none.
	unclosed, positional = -1, -2
)

// A matcher searches for a Lua pattern. gopher-lua's cannot be stopped, and takes a frame for each byte.
type matcher struct {
	run              *run
	subject, pattern string
	anchored, plain  bool
	captures         []capture
}

type capture struct{ start, end int }

func (r *run) matcher(l *lua.LState) *matcher {
	m := &matcher{run: r, subject: checkText(l, 1), pattern: checkText(l, 2)}
	m.anchored = strings.HasPrefix(m.pattern, "^")
	return m
}

// search returns the first match that starts at from or later, or -1.
func (m *matcher) search(from int) (start, end int) {
	for start = from; start <= len(m.subject); start++ {
		m.captures = m.captures[:0]
		if m.plain {
			if m.run.tick(); strings.HasPrefix(m.subject[start:], m.pattern) {
				return start, start + len(m.pattern)
			}
		} else if end = m.match(start, strings.TrimPrefix(m.pattern, "^"), 0); end >= 0 {
			return start, end
		} else if m.anchored {
			break
		}
	}
	return -1, -1
}

func (m *matcher) require(holds bool, message string) {
	if !holds {
		m.run.state.RaiseError("%s", message)
	}
}

// match returns where a match of p that starts at i ends, or -1.
func (m *matcher) match(i int, p string, depth int) int {
	m.require(depth < maxChoices, "pattern too complex")
	for m.run.tick(); i >= 0 && p != ""; m.run.tick() {
		switch {
		case p[0] == '(' || p[0] == ')':
			return m.capture(i, p, depth+1)
		case p == "$" && i == len(m.subject):
			return i
		case p == "$":
			return -1
		case len(p) > 1 && p[0] == '%' && strings.Contains("bf0123456789", p[1:2]):
			i, p = m.special(i, p)
		default:
			class := m.class(p)
			if p = p[len(class):]; p != "" && strings.Contains("?*+-", p[:1]) {
				return m.repeated(i, class, p[0], p[1:], depth+1)
			} else if !m.has(i, class) {
				return -1
			}
			i++
		}
	}
	return i
}

func (m *matcher) capture(i int, p string, depth int) (end int) {
	if p[0] == '(' {
		m.require(len(m.captures) < maxCaptures, "too many captures")
		opened, rest := capture{i, unclosed}, p[1:]
		if strings.HasPrefix(rest, ")") {
			opened.end, rest = positional, rest[1:]
		}
		m.captures = append(m.captures, opened)
		if end = m.match(i, rest, depth); end < 0 {
			m.captures = m.captures[:len(m.captures)-1]
		}
		return end
	}
	last := len(m.captures) - 1
	for last >= 0 && m.captures[last].end != unclosed {
		last--
	}
	m.require(last >= 0, "invalid pattern capture")
	m.captures[last].end = i
	if end = m.match(i, p[1:], depth); end < 0 {
		m.captures[last].end = unclosed
	}
	return end
}

// special matches %b, %f or an earlier capture, and returns the rest of the pattern too.
func (m *matcher) special(i int, p string) (end int, rest string) {
	switch p[1] {
	case 'b':
		m.require(len(p) >= 4, "unbalanced pattern")
		for j, open := i, 0; j < len(m.subject) && m.subject[i] == p[2]; j++ {
			if m.run.tick(); j > i && m.subject[j] == p[3] {
				if open--; open == 0 {
					return j + 1, p[4:]
				}
			} else if m.subject[j] == p[2] {
				open++
			}
		}
	case 'f':
		m.require(strings.HasPrefix(p[2:], "["), "missing '[' after '%f' in pattern")
		if set := m.class(p[2:]); !m.inSet(m.byteAt(i-1), set) && m.inSet(m.byteAt(i), set) {
			return i, p[2+len(set):]
		}
	default:
		n := int(p[1]) - '1'
		m.require(n >= 0 && n < len(m.captures) && m.captures[n].end >= 0, "invalid capture index")
		if earlier := m.subject[m.captures[n].start:m.captures[n].end]; strings.HasPrefix(m.subject[i:], earlier) {
			return i + len(earlier), p[2:]
		}
	}
	return -1, ""
}

func (m *matcher) byteAt(i int) byte {
	if i < 0 || i >= len(m.subject) {
		return 0
	}
	return m.subject[i]
}

func (m *matcher) repeated(i int, class string, how byte, rest string, depth int) int {
	for ; how == '-'; i++ {
		if end := m.match(i, rest, depth); end >= 0 || !m.has(i, class) {
			return end
		}
	}
	most := i
	for (how != '?' || most == i) && m.has(most, class) {
		m.run.tick()
		most++
	}
	if how == '+' {
		i++
	}
	for ; most >= i; most-- {
		if end := m.match(most, rest, depth); end >= 0 {
			return end
		}
	}
	return -1
}

// class returns the start of p that stands for one byte.
func (m *matcher) class(p string) string {
	switch p[0] {
	case '%':
		m.require(len(p) > 1, "malformed pattern (ends with '%')")
		return p[:2]
	case '[':
		first := len(p) - len(strings.TrimPrefix(p[1:], "^"))
		for i := first; ; i++ {
			m.run.tick()
			if m.require(i < len(p), "malformed pattern (missing ']')"); p[i] == '%' {
				i++
			} else if p[i] == ']' && i > first {
				return p[:i+1]
			}
		}
	}
	return p[:1]
}

func (m *matcher) has(i int, class string) bool {
	switch {
	case i >= len(m.subject):
		return false
	case class[0] == '%':
		return inClass(m.subject[i], class[1])
	case class[0] == '[':
		return m.inSet(m.subject[i], class)
	}
	return class[0] == '.' || class[0] == m.subject[i]
}

func (m *matcher) inSet(c byte, set string) bool {
	set, negated := strings.CutPrefix(set[1:len(set)-1], "^")
	for ; set != ""; m.run.tick() {
		var found bool
		switch {
		case set[0] == '%' && len(set) > 1:
			found, set = inClass(c, set[1]), set[2:]
		case len(set) > 2 && set[1] == '-':
			found, set = set[0] <= c && c <= set[2], set[3:]
		default:
			found, set = set[0] == c, set[1:]
		}
		if found {
			return !negated
		}
	}
	return negated
}

// classes has the first and the last byte of each range in a class.
var classes = [256]string{
	'a': "azAZ", 'c': "\x00\x1f\x7f\x7f", 'd': "09", 'l': "az", 'p': "!/:@[`{~", 's': "\t\r  ", 'u': "AZ", 'w': "azAZ09", 'x': "09afAF", 'z': "\x00\x00",
}

func inClass(c, letter byte) bool {
	lower := letter | ('a' - 'A')
	ranges := classes[lower]
	if ranges == "" {
		return c == letter
	}
	for ; ranges != ""; ranges = ranges[2:] {
		if ranges[0] <= c && c <= ranges[1] {
			return letter == lower
		}
	}
	return letter != lower
}

func (m *matcher) values() (values []lua.LValue) {
	for _, c := range m.captures {
		if m.require(c.end != unclosed, "unfinished capture"); c.end == positional {
			values = append(values, lua.LNumber(c.start+1))
		} else {
			values = append(values, lua.LString(m.subject[c.start:c.end]))
		}
	}
	return values
}

// valuesOr returns the captures, or the whole match if there are none.
func (m *matcher) valuesOr(start, end int) []lua.LValue {
	if len(m.captures) == 0 {
		return []lua.LValue{lua.LString(m.subject[start:end])}
	}
	return m.values()
}

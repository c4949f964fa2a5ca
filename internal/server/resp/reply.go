package resp

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/tidwall/redcon"

	"github.com/paygrid/paygrid/internal/kv/api"
)

// A replyError is an error reply as it goes on the wire, with its first word.
type replyError string

func (e replyError) Error() string { return string(e) }

const (
	errSyntax     replyError = "ERR syntax error"
	errNotInteger replyError = "ERR value is not an integer or out of range"
)

func errorf(format string, args ...any) error { return replyError(fmt.Sprintf(format, args...)) }

func wrongArity(name string) error {
	return errorf("ERR wrong number of arguments for '%s' command", name)
}

// firstWords is what clients tell the grid's errors apart by. Any other is ERR.
var firstWords = map[string]string{
	api.ErrLimit.Code:       "LIMIT",
	api.ErrUnavailable.Code: "UNAVAILABLE",
	api.ErrUnknown.Code:     "UNKNOWN",
	api.ErrFull.Code:        "FULL",
	api.ErrShare.Code:       "RATELIMITED",
	api.ErrForbidden.Code:   "NOPERM",
	api.ErrStandby.Code:     "READONLY",
}

// replies is encoded output. The two versions of the protocol differ here only in nulls, maps and pushes.
type replies struct {
	buffer []byte
	resp3  bool
}

func (r *replies) status(text string) { r.buffer = redcon.AppendString(r.buffer, text) }
func (r *replies) text(text string)   { r.buffer = redcon.AppendBulkString(r.buffer, text) }
func (r *replies) integer(n int64)    { r.buffer = redcon.AppendInt(r.buffer, n) }
func (r *replies) array(length int)   { r.buffer = redcon.AppendArray(r.buffer, length) }

func (r *replies) flag(set bool) {
	if set {
		r.integer(1)
	} else {
		r.integer(0)
	}
}

func (r *replies) null() {
	if r.resp3 {
		r.buffer = append(r.buffer, "_\r\n"...)
	} else {
		r.buffer = redcon.AppendNull(r.buffer)
	}
}

func (r *replies) nullArray() {
	if r.resp3 {
		r.null()
	} else {
		r.array(-1)
	}
}

// push starts a message that answers no command.
func (r *replies) push(length int) {
	if r.resp3 {
		r.buffer = fmt.Appendf(r.buffer, ">%d\r\n", length)
	} else {
		r.array(length)
	}
}

// value writes a value, or null if there is none.
func (r *replies) value(value []byte, exists bool) {
	if exists {
		r.buffer = redcon.AppendBulk(r.buffer, value)
	} else {
		r.null()
	}
}

func (r *replies) texts(texts []string) {
	r.array(len(texts))
	for _, text := range texts {
		r.text(text)
	}
}

// pairs starts a map.
func (r *replies) pairs(length int) {
	if r.resp3 {
		r.buffer = fmt.Appendf(r.buffer, "%%%d\r\n", length)
	} else {
		r.array(2 * length)
	}
}

// page starts the two-part reply of SCAN, whose second part follows.
func (r *replies) page(cursor uint64) {
	r.array(2)
	r.text(strconv.FormatUint(cursor, 10))
}

func (r *replies) error(err error) {
	message := err.Error()
	if _, worded := errors.AsType[replyError](err); !worded {
		word, special := firstWords[api.Classify(err).Code]
		if !special {
			word = "ERR"
		}
		message = word + " " + message
	}
	r.buffer = redcon.AppendError(r.buffer, message)
}

// parseInteger is as strict as Redis: no plus sign and no leading zero.
func parseInteger(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || strconv.FormatInt(n, 10) != text {
		return 0, errNotInteger
	}
	return n, nil
}

package calendar

import (
	"fmt"
	"net/http"
	"regexp"

	"github.com/paygrid/paygrid/plugin"
)

var (
	errNoSpace   = problem(http.StatusNotFound, "not_found", "there is no such space")
	errNoBooking = problem(http.StatusNotFound, "not_found", "there is no such booking")
)

// validID keeps braces out of keys, where they would choose another slot of the grid.
var validID = regexp.MustCompile(`^\w[\w.:@-]{0,99}$`)

func checkID(id string) error {
	if !validID.MatchString(id) {
		return invalid("id: use up to 100 letters, digits and _ . : @ -, starting with a letter, a digit or _")
	}
	return nil
}

func problem(status int, code, format string, args ...any) error {
	return &plugin.Problem{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(format string, args ...any) error {
	return problem(http.StatusBadRequest, "invalid", format, args...)
}

func conflict(code, format string, args ...any) error {
	return problem(http.StatusConflict, code, format, args...)
}

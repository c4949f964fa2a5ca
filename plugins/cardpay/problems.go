package cardpay

import (
	"fmt"
	"net/http"

	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugin"
)

var (
	errNoPayment = problem(http.StatusNotFound, "not_found", "there is no such payment")
	errInFlight  = idempotency.ErrInFlight
	errDiffers   = problem(http.StatusUnprocessableEntity, "id_reused", "this id was first used with other content")
	errOldSystem = problem(http.StatusConflict, "old_system_payment", "the old system has a payment with this id")
)

func problem(status int, code, format string, args ...any) error {
	return &plugin.Problem{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(field, format string, args ...any) error {
	return problem(http.StatusBadRequest, "invalid", field+": "+format, args...)
}

// unavailable promises the caller that nothing was sent and nothing changed.
func unavailable(format string, args ...any) error {
	return problem(http.StatusServiceUnavailable, "unavailable", format, args...)
}

func outcomeUnknown(cause error) error {
	return problem(http.StatusGatewayTimeout, "outcome_unknown", "the outcome is unknown; repeat the request to learn it: %v", cause)
}

// wrongStatus has the payment's status in its code, as in "payment_reversing".
func wrongStatus(r *record, action string) error {
	return problem(http.StatusConflict, "payment_"+r.Status, "the payment is %s, so it cannot be %s", r.Status, action)
}

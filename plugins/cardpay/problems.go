package cardpay

import (
	"net/http"

	"github.com/paygrid/paygrid/idempotency"
	"github.com/paygrid/paygrid/plugins/internal/problem"
)

var (
	errNoPayment = problem.NotFound("there is no such payment")
	errInFlight  = idempotency.ErrInFlight
	errDiffers   = problem.New(http.StatusUnprocessableEntity, "id_reused", "this id was first used with other content")
	errOldSystem = problem.Conflict("old_system_payment", "the old system has a payment with this id")
)

func invalid(field, format string, args ...any) error {
	return problem.Invalid(field+": "+format, args...)
}

func errOldFormat(feature string) error {
	return problem.Conflict("old_format", "%s needs cluster format 2: upgrade or remove the nodes that paygrid node list shows with an older format", feature)
}

func outcomeUnknown(cause error) error {
	return problem.New(http.StatusGatewayTimeout, "outcome_unknown", "the outcome is unknown; repeat the request to learn it: %v", cause)
}

// wrongStatus has the payment's status in its code, as in "payment_reversing".
func wrongStatus(r *record, action string) error {
	return problem.Conflict("payment_"+r.Status, "the payment is %s, so it cannot be %s", r.Status, action)
}

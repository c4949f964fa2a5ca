package qrpay

import (
	"net/http"

	"github.com/paygrid/paygrid/plugins/internal/problem"
)

// The refusals. Their codes are public and never change.
var (
	errInvalid         = problem.New(http.StatusBadRequest, "invalid", "bad input")
	errMerchantID      = errInvalid.With("id: must be 1 to 40 letters, digits, dots, dashes or underscores, and start with a letter or digit")
	errBadCode         = problem.New(http.StatusBadRequest, "bad_code", "the code cannot be read")
	errBadAmount       = problem.New(http.StatusBadRequest, "bad_amount", "amount: must be a whole number of minor units above zero")
	errBadToken        = problem.New(http.StatusUnauthorized, "bad_token", "the customer's token is needed, as in Authorization: Bearer TOKEN")
	errUnknownMerchant = problem.New(http.StatusNotFound, "unknown_merchant", "no such merchant is registered")
	errUnknownSession  = problem.New(http.StatusNotFound, "unknown_session", "this customer has no such session, or it ended long ago; scan the code again")
	errNoPayment       = problem.New(http.StatusNotFound, "no_payment", "this customer has made no payment in such a session")
	errSessionSpent    = problem.New(http.StatusConflict, "session_spent", "the session has been used for a payment; scan the code again to make another")
	errPaymentLost     = problem.New(http.StatusConflict, "payment_lost", "a restore has lost the session's payment")
	errNoWallet        = problem.New(http.StatusServiceUnavailable, "unavailable", "the payment service cannot say whether this session was paid before a restore; try again later")
	errSessionExpired  = problem.New(http.StatusGone, "session_expired", "the session has expired; scan the code again")
	errNoKeys          = problem.New(http.StatusServiceUnavailable, "unavailable", "the keys that sign customers' tokens could not be fetched; nothing was applied")
)

func (s *service) needFormat2(feature string) error {
	if s.host.Format() >= 2 {
		return nil
	}
	return problem.Conflict("old_format", "%s needs cluster format 2: upgrade or remove the nodes that paygrid node list shows with an older format", feature)
}

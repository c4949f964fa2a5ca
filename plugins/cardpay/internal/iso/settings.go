package iso

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Settings are the keys of an acquirer that only ISO 8583 has. The zero value is the default link.
type Settings struct {
	Format `yaml:",inline"`

	// Connections from each node, up to 64. With `single_link`, from the one node. Default: `1`.
	Links int `yaml:"links"`
	// Uses a new connection without signing on.
	SkipSignOn bool `yaml:"skip_sign_on"`
	// The time between echoes. An unanswered one renews the link. Default: `30s`.
	EchoEvery time.Duration `yaml:"echo_every"`

	// Element 41. A reversal repeats its authorization's, even if you have changed it. Default: `PAYGRID1`.
	Terminal string `yaml:"terminal"`
	// Element 32, which a reversal repeats likewise.
	AcquirerID string `yaml:"acquirer_id"`
	// Of elements 12 and 13. Default: `UTC`.
	TimeZone string `yaml:"time_zone"`
	// `"0420"`, or `"0400"`, which is repeated as 0401. Default: `"0420"`.
	Reversal string `yaml:"reversal"`
	// `"0220"`, or `"0200"`, which is repeated as 0201. Default: `"0220"`.
	Capture string `yaml:"capture"`
	// `"0420"` or `"0400"`. With `none` nothing is sent: the host frees the rest by itself, after the final capture or when
	// the hold lapses there. Default: As `reversal`.
	Release string `yaml:"release"`
	// The element for the subelements. Default: `48`.
	PrivateField int `yaml:"private_field"`
	// A private element for the payment's `id` in each 0100, for a host that refuses a second charge with one ID.
	PaymentIDField int `yaml:"payment_id_field"`

	// Any of `hold`, `verify` and `merchant_initiated`. Such a payment is refused, and nothing is sent.
	Lacks []string `yaml:"lacks"`
	// What tells the host a payment's kind. A mark replaces its default, and `{}` marks nothing. See
	// docs/acquirers.md#holds-card-checks-and-saved-cards for the defaults.
	Marks Marks `yaml:"marks"`

	Elements `yaml:",inline"`
	// Settings for one type of message. Its constants are laid over the common ones, and its `match` replaces theirs.
	Messages struct {
		// For authorizations.
		Authorization Elements `yaml:"authorization"`
		// For reversals.
		Reversal Elements `yaml:"reversal"`
		// For refunds.
		Refund Elements `yaml:"refund"`
		// For captures.
		Capture Elements `yaml:"capture"`
		// For releases. It starts from `reversal`.
		Release Elements `yaml:"release"`
		// For network management messages.
		Network Elements `yaml:"network"`
	} `yaml:"messages"`

	// Gives an authorization's response codes their meanings. See docs/acquirers.md#response-codes.
	AuthorizationCodes map[string]string `yaml:"authorization_codes"`
	// The same for reversals and refunds.
	ReversalCodes map[string]string `yaml:"reversal_codes"`
	// For refunds, laid over `reversal_codes`.
	RefundCodes map[string]string `yaml:"refund_codes"`
	// For card checks, laid over `authorization_codes`.
	VerifyCodes map[string]string `yaml:"verify_codes"`
	// For captures.
	CaptureCodes map[string]string `yaml:"capture_codes"`
	// For releases, laid over `reversal_codes`.
	ReleaseCodes map[string]string `yaml:"release_codes"`
	// Gives a code of element 70 the meaning `sign_on`, `sign_off`, `acknowledge` or `refuse`.
	NetworkCodes map[string]string `yaml:"network_codes"`
}

// Elements are the settings that each type of message can have for itself.
type Elements struct {
	// Elements to set in every message about a payment.
	Constants map[int]string `yaml:"constants"`
	// Elements that must equal the request's if an answer has them, besides 11. An answer that differs is logged with the
	// element, and its request goes unanswered. Default: `[37, 41]`.
	Match []int `yaml:"match"`
}

// inherit lays one type's settings over those of all types.
func (e *Elements) inherit(all Elements) error {
	e.Constants = overlay(all.Constants, e.Constants)
	if e.Match == nil {
		e.Match = all.Match
	}
	return checkNumbers("match or constants", slices.AppendSeq(slices.Clone(e.Match), maps.Keys(e.Constants))...)
}

func overlay[K comparable](under, over map[K]string) map[K]string {
	merged := map[K]string{}
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}

func checkNumbers(key string, numbers ...int) error {
	for _, number := range numbers {
		if number < 2 || number > 128 {
			return fmt.Errorf("%s names element %d; elements run from 2 to 128", key, number)
		}
	}
	return nil
}

const (
	maxLinks      = 64
	releaseByHost = "none"
)

// complete fills in the defaults and refuses what cannot work.
func (s *Settings) complete() error {
	s.Links = cmp.Or(s.Links, 1)
	s.EchoEvery = cmp.Or(s.EchoEvery, 30*time.Second)
	s.Terminal = cmp.Or(s.Terminal, "PAYGRID1")
	s.Reversal = cmp.Or(s.Reversal, "0420")
	s.Capture = cmp.Or(s.Capture, "0220")
	s.Release = cmp.Or(s.Release, s.Reversal)
	s.PrivateField = cmp.Or(s.PrivateField, 48)
	if s.Match == nil {
		s.Match = []int{Reference, Terminal}
	}
	switch {
	case s.Links < 1 || s.Links > maxLinks:
		return fmt.Errorf("links is %d; use 1 to %d", s.Links, maxLinks)
	case s.EchoEvery < 0:
		return errors.New("echo_every must be positive")
	case s.Reversal != "0420" && s.Reversal != "0400":
		return fmt.Errorf(`reversal is %q; use "0420" or "0400"`, s.Reversal)
	case s.Capture != "0220" && s.Capture != "0200":
		return fmt.Errorf(`capture is %q; use "0220" or "0200"`, s.Capture)
	case s.Release != "0420" && s.Release != "0400" && s.Release != releaseByHost:
		return fmt.Errorf(`release is %q; use "0420" or "0400", or none if the host frees the rest of a hold by itself`, s.Release)
	case s.PaymentIDField != 0 && (s.PaymentIDField == s.PrivateField || s.PaymentIDField < 46 || s.PaymentIDField == Currency || s.PaymentIDField == OriginalData):
		return fmt.Errorf("payment_id_field is %d, which has another use; choose a private element, such as 62", s.PaymentIDField)
	}
	for _, ability := range s.Lacks {
		if ability != "hold" && ability != "verify" && ability != "merchant_initiated" {
			return fmt.Errorf("lacks has %q; use hold, verify or merchant_initiated", ability)
		}
	}
	s.Messages.Refund.Constants = overlay(map[int]string{ProcessingCode: "200000"}, s.Messages.Refund.Constants) // whatever the common constants say
	return cmp.Or(
		checkNumbers("private_field", s.PrivateField), checkNumbers("payment_id_field", cmp.Or(s.PaymentIDField, s.PrivateField)),
		s.Messages.Authorization.inherit(s.Elements), s.Messages.Reversal.inherit(s.Elements), s.Messages.Refund.inherit(s.Elements),
		s.Messages.Capture.inherit(s.Elements), s.Messages.Release.inherit(s.Messages.Reversal), s.Marks.complete(),
		s.Messages.Network.inherit(Elements{Match: s.Match}), // the common constants are about payments
	)
}

package iso

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// The response codes of the 1987 edition, and the two that the card schemes add, by what they say.
const (
	// refusals say that nothing was done, and that a repeat would fare no better.
	refusals = "01 02 03 04 05 07 12 13 14 15 17 18 21 23 24 25 27 29 30 31 33 34 35 36 37 38 39 40 41 42 43 44 " +
		"51 52 53 54 55 56 57 58 59 60 61 62 63 64 65 66 67 75 93"
	// outages say that nothing was done for now.
	outages = "06 19 20 22 26 28 90 91 92 95"
	// openEnded approve with a condition, or leave the outcome open. Money may have moved.
	openEnded = "08 09 11 16 68 85 96"
	// partial say that only a part of the amount has moved.
	partial = "10 32 87"
)

// inPart is the meaning of those last codes. It does not leave this package.
const inPart acquirer.Outcome = -1

// codes gives each response code its meaning for one type of message.
type codes struct {
	listed map[string]acquirer.Outcome
	others acquirer.Outcome
}

func newCodes(others acquirer.Outcome, lists map[string]acquirer.Outcome) codes {
	c := codes{others: others, listed: map[string]acquirer.Outcome{}}
	for list, outcome := range lists {
		for code := range strings.FieldsSeq(list) {
			c.listed[code] = outcome
		}
	}
	return c
}

func (c codes) clone() codes { return codes{listed: maps.Clone(c.listed), others: c.others} }

// outcome takes a code that it does not know for a decline only if nothing speaks against that.
func (c codes) outcome(answer Message) acquirer.Outcome {
	code := answer.Fields[ResponseCode]
	if outcome, listed := c.listed[code]; listed {
		return outcome
	}
	if !isCode(code) || strings.Trim(answer.Fields[ApprovalCode], "0 \x00") != "" {
		return acquirer.Undecided
	}
	return c.others
}

func isCode(text string) bool {
	return len(text) >= 2 && !strings.ContainsFunc(text, func(r rune) bool {
		return (r < '0' || r > '9') && (r < 'A' || r > 'Z') && (r < 'a' || r > 'z')
	})
}

// meanings are the codes of every type of message.
type meanings struct {
	authorization, verify, reversal, release, refund, capture codes
	network                                                   map[string]duty // by element 70
}

func (s *Settings) meanings() (meanings, error) {
	const undecided, approved, declined, duplicate = acquirer.Undecided, acquirer.Approved, acquirer.Declined, acquirer.Duplicate
	m := meanings{
		authorization: newCodes(declined, map[string]acquirer.Outcome{
			"00": approved, "94": undecided, refusals: declined, outages: declined, openEnded: undecided, partial: inPart,
		}),
		// A reversal is owed whatever the host thinks of the card, so few codes end its repeats.
		reversal: newCodes(undecided, map[string]acquirer.Outcome{
			"00": approved, "94": duplicate, refusals: undecided, outages: undecided, openEnded: undecided, partial: inPart,
		}),
		refund: newCodes(undecided, map[string]acquirer.Outcome{
			"00": approved, "94": duplicate, refusals: declined, outages: undecided, openEnded: undecided, partial: inPart,
		}),
		network: map[string]duty{signOnCode: signOn, "002": signOff, "201": acknowledge, echoCode: acknowledge, "": acknowledge},
	}
	maps.Copy(m.reversal.listed, map[string]acquirer.Outcome{"05": declined, "51": declined, "25": acquirer.NotFound})
	ofAdvice := map[string]acquirer.Outcome{
		"done": approved, "duplicate": duplicate, "operator": declined, "repeat": undecided, "not_found": acquirer.NotFound,
	}
	ofRequest := map[string]acquirer.Outcome{"approved": approved, "declined": declined, "reverse": undecided}
	m.capture = m.refund.clone() // before reversal_codes: "nothing to undo" must not pass for captured
	err := cmp.Or(
		override(m.authorization.listed, "authorization_codes", s.AuthorizationCodes, ofRequest),
		override(m.reversal.listed, "reversal_codes", s.ReversalCodes, ofAdvice),
		override(m.refund.listed, "reversal_codes", s.ReversalCodes, ofAdvice),
		override(m.refund.listed, "refund_codes", s.RefundCodes, ofAdvice),
		override(m.network, "network_codes", s.NetworkCodes, map[string]duty{
			"sign_on": signOn, "sign_off": signOff, "acknowledge": acknowledge, "refuse": refuse,
		}),
	)
	m.verify, m.release = m.authorization.clone(), m.reversal.clone()
	m.verify.listed["85"] = approved // no reason to decline
	return m, cmp.Or(err,
		override(m.verify.listed, "verify_codes", s.VerifyCodes, ofRequest),
		override(m.capture.listed, "capture_codes", s.CaptureCodes, ofAdvice),
		override(m.release.listed, "release_codes", s.ReleaseCodes, ofAdvice),
	)
}

func override[M any](meanings map[string]M, key string, configured map[string]string, words map[string]M) error {
	for code, word := range configured {
		meaning, known := words[strings.ToLower(word)]
		if !known {
			return fmt.Errorf("%s gives %q the meaning %q; use one of %v", key, code, word, slices.Sorted(maps.Keys(words)))
		}
		meanings[code] = meaning
	}
	return nil
}

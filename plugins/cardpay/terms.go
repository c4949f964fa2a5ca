package cardpay

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/paygrid/paygrid/internal/base/duration"
)

const (
	maxMetadata      = 20
	maxMetadataKey   = 40
	maxMetadataValue = 500
	maxCaptureWithin = 366 * 24 * time.Hour

	byCustomer, byMerchant = "customer", "merchant"
)

// ownTerms are what a request asks for beyond a plain payment. They are stored as they come, and need
// cluster format 2.
type ownTerms struct {
	Capture       string            `json:"capture,omitempty"`
	ConfirmWithin string            `json:"confirm_within,omitempty"`
	CaptureWithin string            `json:"capture_within,omitempty"`
	Verify        bool              `json:"verify,omitempty"`
	SaveCard      bool              `json:"save_card,omitempty"`
	Initiator     string            `json:"initiator,omitempty"`
	Metadata      map[string]string `json:"metadata,omitempty"`
}

// validate also gives each term one spelling.
func (t *ownTerms) validate(s *settings, withToken bool) error {
	t.Capture, t.Initiator = strings.ToLower(t.Capture), strings.ToLower(t.Initiator)
	if t.Capture == "automatic" {
		t.Capture = ""
	}
	if withToken || t.SaveCard {
		t.Initiator = cmp.Or(t.Initiator, byCustomer)
	}
	switch {
	case t.Capture != "" && !t.manual():
		return invalid("capture", "must be automatic or manual")
	case t.Initiator != "" && t.Initiator != byCustomer && t.Initiator != byMerchant:
		return invalid("initiator", "must be %s or %s", byCustomer, byMerchant)
	case t.CaptureWithin != "" && !t.manual():
		return invalid("capture_within", `needs "capture": "manual"`)
	case t.Verify && (t.manual() || t.ConfirmWithin != ""):
		return invalid("verify", "holds nothing, so it takes neither capture nor confirm_within")
	case t.SaveCard && withToken:
		return invalid("save_card", "the card of a card_token is saved already")
	}
	return cmp.Or(
		checkDuration("confirm_within", t.ConfirmWithin, max(s.MaxConfirmWithin, s.ConfirmWithin)),
		checkDuration("capture_within", t.CaptureWithin, maxCaptureWithin),
		checkMetadata(t.Metadata),
	)
}

func checkDuration(field, text string, longest time.Duration) error {
	if d, err := duration.Parse(text); text != "" && (err != nil || d < time.Millisecond || d > longest || len(text) > 11) {
		return invalid(field, "must be a time such as 90s, 10m or 3d, of at most %s", longest)
	}
	return nil
}

// durationOr reads a term that has been validated.
func durationOr(text string, usual time.Duration) time.Duration {
	if text == "" {
		return usual
	}
	d, _ := duration.Parse(text)
	return d
}

func checkMetadata(metadata map[string]string) error {
	if len(metadata) > maxMetadata {
		return invalid("metadata", "takes at most %d keys", maxMetadata)
	}
	for key, value := range metadata {
		switch {
		case key == "" || utf8.RuneCountInString(key) > maxMetadataKey || strings.ContainsFunc(key, unicode.IsControl) || strings.Contains(key, "="):
			return invalid("metadata", "a key must be 1 to %d characters, none of them = or a control character", maxMetadataKey)
		case utf8.RuneCountInString(value) > maxMetadataValue || strings.ContainsFunc(value, unicode.IsControl):
			return invalid("metadata", "a value must be at most %d characters, none of them a control character", maxMetadataValue)
		}
	}
	return nil
}

// pairs returns the metadata as its index has it.
func (t *ownTerms) pairs() (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(t.Metadata)) {
		pairs = append(pairs, key+"="+t.Metadata[key])
	}
	return pairs
}

func (t *ownTerms) equal(other *ownTerms) bool {
	return t.Capture == other.Capture && t.Verify == other.Verify && t.SaveCard == other.SaveCard &&
		cmp.Or(t.Initiator, byCustomer) == cmp.Or(other.Initiator, byCustomer) && maps.Equal(t.Metadata, other.Metadata) &&
		durationOr(t.ConfirmWithin, 0) == durationOr(other.ConfirmWithin, 0) && durationOr(t.CaptureWithin, 0) == durationOr(other.CaptureWithin, 0)
}

// first names one of the terms that are given, or returns "".
func (t *ownTerms) first() string {
	return cmp.Or(
		nameIf("capture", t.manual()), nameIf("verify", t.Verify), nameIf("save_card", t.SaveCard), nameIf("confirm_within", t.ConfirmWithin != ""),
		nameIf("metadata", len(t.Metadata) > 0), nameIf("initiator", t.Initiator != ""),
	)
}

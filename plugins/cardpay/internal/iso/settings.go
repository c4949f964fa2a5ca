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

	Links      int           `yaml:"links"`
	SkipSignOn bool          `yaml:"skip_sign_on"`
	EchoEvery  time.Duration `yaml:"echo_every"`

	Terminal       string `yaml:"terminal"`
	AcquirerID     string `yaml:"acquirer_id"`
	TimeZone       string `yaml:"time_zone"`
	Reversal       string `yaml:"reversal"`
	Capture        string `yaml:"capture"`
	Release        string `yaml:"release"`
	PrivateField   int    `yaml:"private_field"`
	PaymentIDField int    `yaml:"payment_id_field"`

	Lacks []string `yaml:"lacks"`
	Marks Marks    `yaml:"marks"`

	Elements `yaml:",inline"`
	Messages struct {
		Authorization Elements `yaml:"authorization"`
		Reversal      Elements `yaml:"reversal"`
		Refund        Elements `yaml:"refund"`
		Capture       Elements `yaml:"capture"`
		Release       Elements `yaml:"release"`
		Network       Elements `yaml:"network"`
	} `yaml:"messages"`

	AuthorizationCodes map[string]string `yaml:"authorization_codes"`
	ReversalCodes      map[string]string `yaml:"reversal_codes"`
	RefundCodes        map[string]string `yaml:"refund_codes"`
	VerifyCodes        map[string]string `yaml:"verify_codes"`
	CaptureCodes       map[string]string `yaml:"capture_codes"`
	ReleaseCodes       map[string]string `yaml:"release_codes"`
	NetworkCodes       map[string]string `yaml:"network_codes"`
}

// Elements are the settings that each type of message can have for itself.
type Elements struct {
	Constants map[int]string `yaml:"constants"`
	Match     []int          `yaml:"match"`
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

package iso

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// Settings are the keys of an acquirer that only ISO 8583 has. The zero value is the default link.
type Settings struct {
	Format `yaml:",inline"`

	Links      int           `yaml:"links"`
	SkipSignOn bool          `yaml:"skip_sign_on"`
	EchoEvery  time.Duration `yaml:"echo_every"`

	Terminal     string         `yaml:"terminal"`
	AcquirerID   string         `yaml:"acquirer_id"`
	TimeZone     string         `yaml:"time_zone"`
	Reversal     string         `yaml:"reversal"`
	PrivateField int            `yaml:"private_field"`
	Constants    map[int]string `yaml:"constants"`
	Match        []int          `yaml:"match"`

	AuthorizationCodes map[string]string `yaml:"authorization_codes"`
	ReversalCodes      map[string]string `yaml:"reversal_codes"`
}

const maxLinks = 64

// complete fills in the defaults and refuses what cannot work.
func (s *Settings) complete() error {
	s.Links = cmp.Or(s.Links, 1)
	s.EchoEvery = cmp.Or(s.EchoEvery, 30*time.Second)
	s.Terminal = cmp.Or(s.Terminal, "PAYGRID1")
	s.Reversal = cmp.Or(s.Reversal, "0420")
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
	}
	for _, number := range slices.Concat(s.Match, slices.Collect(maps.Keys(s.Constants)), []int{s.PrivateField}) {
		if number < 2 || number > 128 {
			return fmt.Errorf("match, constants or private_field names element %d; elements run from 2 to 128", number)
		}
	}
	return nil
}

// codes gives each response code its meaning.
type codes struct {
	listed map[string]acquirer.Outcome
	others acquirer.Outcome
}

func (c codes) outcome(code string) acquirer.Outcome {
	if outcome, listed := c.listed[code]; listed {
		return outcome
	}
	return c.others
}

func (c codes) override(key string, configured map[string]string, words map[string]acquirer.Outcome) error {
	for code, word := range configured {
		outcome, known := words[word]
		if !known {
			return fmt.Errorf("%s gives %q the meaning %q; use one of %v", key, code, word, slices.Sorted(maps.Keys(words)))
		}
		c.listed[code] = outcome
	}
	return nil
}

func (s *Settings) authorizationCodes() (codes, error) {
	c := codes{others: acquirer.Declined, listed: map[string]acquirer.Outcome{"00": acquirer.Approved}}
	// 08, 10, 11 and 16 approve with a condition or in part. Money is held, so they are no declines.
	for _, code := range []string{"", "08", "09", "10", "11", "16", "68", "94", "96"} {
		c.listed[code] = acquirer.Undecided
	}
	return c, c.override("authorization_codes", s.AuthorizationCodes, map[string]acquirer.Outcome{
		"approved": acquirer.Approved, "declined": acquirer.Declined, "reverse": acquirer.Undecided,
	})
}

func (s *Settings) reversalCodes() (codes, error) {
	c := codes{others: acquirer.Undecided, listed: map[string]acquirer.Outcome{
		"00": acquirer.Approved, "94": acquirer.Approved,
		"05": acquirer.Declined, "51": acquirer.Declined,
		"25": acquirer.NotFound,
	}}
	return c, c.override("reversal_codes", s.ReversalCodes, map[string]acquirer.Outcome{
		"done": acquirer.Approved, "operator": acquirer.Declined, "repeat": acquirer.Undecided, "not_found": acquirer.NotFound,
	})
}

package cardpay

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/iso"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/vault"
)

// settings are plugins.cardpay in grid.yaml.
type settings struct {
	ConfirmWithin    time.Duration      `yaml:"confirm_within"`
	MaxConfirmWithin time.Duration      `yaml:"max_confirm_within"`
	CaptureWithin    time.Duration      `yaml:"capture_within"`
	ReversalHorizon  time.Duration      `yaml:"reversal_horizon"`
	Retention        time.Duration      `yaml:"retention"`
	CardRetention    time.Duration      `yaml:"card_retention"`
	CardKey          string             `yaml:"card_key"`
	OtherCardKeys    []string           `yaml:"other_card_keys"`
	AllowCardLike    []string           `yaml:"allow_card_like"`
	Limits           limits             `yaml:"limits"`
	Velocity         velocityRules      `yaml:"velocity"`
	Check            *checkSettings     `yaml:"check"`
	Acquirers        []acquirerSettings `yaml:"acquirers"`
	Clearing         *clearingSection   `yaml:"clearing"`
	Notify           []merchantEndpoint `yaml:"notify"`
	NotifyDelivery   notifyDelivery     `yaml:"notify_delivery"`
	Migration        *migrationSettings `yaml:"migration"`

	protocols map[string]acquirer.Factory
	checks    []Check
}

type acquirerSettings struct {
	Name       string        `yaml:"name" config:"required"`
	Protocol   string        `yaml:"protocol"`
	Address    string        `yaml:"address"`
	Timeout    time.Duration `yaml:"timeout"`
	Prefixes   []string      `yaml:"prefixes"`
	Drain      bool          `yaml:"drain"`
	SingleLink bool          `yaml:"single_link"`
	Unchecked  []string      `yaml:"unchecked"`
	TLS        *tlsSettings  `yaml:"tls"`

	ISO      iso.Settings      `yaml:",inline"`
	Headers  map[string]string `yaml:"headers"`
	Simulate simulation        `yaml:"simulate"`
	Options  map[string]string `yaml:"options"`
}

func defaultSettings() settings {
	return settings{
		ConfirmWithin:    30 * time.Second,
		MaxConfirmWithin: 24 * time.Hour,
		CaptureWithin:    7 * 24 * time.Hour,
		ReversalHorizon:  5 * time.Minute,
		Retention:        48 * time.Hour,
		protocols:        map[string]acquirer.Factory{},
	}
}

// Validate also fills in each acquirer's defaults.
func (s *settings) Validate() error {
	switch {
	case s.ConfirmWithin <= 0:
		return config.Invalid("confirm_within", "must be positive")
	case s.MaxConfirmWithin <= 0:
		return config.Invalid("max_confirm_within", "must be positive")
	case s.CaptureWithin <= 0 || s.CaptureWithin > maxCaptureWithin:
		return config.Invalid("capture_within", "must be positive, and at most 366d")
	case s.ReversalHorizon <= 0:
		return config.Invalid("reversal_horizon", "must be positive")
	case s.Retention <= 0:
		return config.Invalid("retention", "must be positive")
	case s.CardRetention < 0 || s.CardRetention > s.Retention:
		return config.Invalid("card_retention", "must be positive, and no longer than retention")
	case len(s.Acquirers) == 0:
		return config.Invalid("acquirers", "needs at least one; to try things out, use {name: main, protocol: simulated}")
	}
	if _, err := vault.NewKey(s.CardKey); s.CardKey != "" && err != nil {
		return config.Invalid("card_key", "%v", err)
	}
	for i, secret := range s.OtherCardKeys {
		if _, err := vault.NewKey(secret); err != nil {
			return config.Invalid(fmt.Sprint("other_card_keys.", i), "%v", err)
		}
	}
	for i, field := range s.AllowCardLike {
		if s.AllowCardLike[i] = strings.ToLower(field); !slices.Contains(clearFields, s.AllowCardLike[i]) {
			return config.Invalid("allow_card_like", "%q is none of %s", field, strings.Join(clearFields, ", "))
		}
	}
	if err := cmp.Or(s.Velocity.validate(), s.Check.validate(len(s.checks) > 0)); err != nil {
		return err
	}
	return cmp.Or(s.validateAcquirers(), s.Limits.validate(s.Acquirers), s.Clearing.validate(), s.validateNotify(), s.Migration.validate())
}

func (s *settings) validateAcquirers() error {
	names, takers := map[string]bool{}, map[string]string{}
	for i := range s.Acquirers {
		a, path := &s.Acquirers[i], fmt.Sprint("acquirers.", i)
		a.Protocol, a.Timeout = cmp.Or(a.Protocol, "iso8583"), cmp.Or(a.Timeout, 10*time.Second)
		s.foldCase(a)
		switch {
		case !isIdentifier(a.Name) || len(a.Name) > 64:
			return config.Invalid(path+".name", "must be up to 64 letters, digits and . _ : -")
		case names[a.Name]:
			return config.Invalid(path+".name", "%q is given twice", a.Name)
		case a.Timeout < 0:
			return config.Invalid(path+".timeout", "must be positive")
		}
		names[a.Name] = true
		for _, prefix := range a.prefixes() {
			switch other, taken := takers[prefix]; {
			case !isDigits(prefix, 0, 19):
				return config.Invalid(path+".prefixes", "%q is not the first digits of a card number", prefix)
			case a.Drain: // another may take its cards
				continue
			case taken && prefix == "":
				return config.Invalid(path, "needs prefixes, because acquirer %s already takes every card that no other takes", other)
			case taken:
				return config.Invalid(path+".prefixes", "%q belongs to acquirer %s already", prefix, other)
			}
			takers[prefix] = a.Name
		}
		if _, err := s.newAdapter(*a, acquirer.Environment{Logger: slog.New(slog.DiscardHandler)}); err != nil {
			return config.Invalid(path, "%v", err)
		}
		if key := s.unusedKey(a); key != "" {
			return config.Invalid(path+"."+key, "has no effect with protocol %s; remove it", a.Protocol)
		}
	}
	return nil
}

// keyIDs returns those of the configured card keys.
func keyIDs(s *settings) (ids []string) {
	for _, secret := range append([]string{s.CardKey}, s.OtherCardKeys...) {
		if key, err := vault.NewKey(secret); err == nil { // card_key may be empty
			ids = append(ids, key.ID)
		}
	}
	return ids
}

func (a acquirerSettings) prefixes() []string {
	if len(a.Prefixes) == 0 {
		return []string{""}
	}
	return a.Prefixes
}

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
	// From the approval to the reversal. A reload takes it for new payments.
	ConfirmWithin time.Duration `yaml:"confirm_within"`
	// The longest that a payment may ask for, unless `confirm_within` is longer.
	MaxConfirmWithin time.Duration `yaml:"max_confirm_within"`
	// From the confirm of a hold to its release. A reload takes it for holds that are confirmed later. See docs/holds.md.
	CaptureWithin time.Duration `yaml:"capture_within"`
	// How long, after the acquirer's `timeout`, a reversal that gets "no such record" is repeated. It may have overtaken its
	// authorization. Any reversal or refund that has been failing for this long is marked.
	ReversalHorizon time.Duration `yaml:"reversal_horizon"`
	// How long a finished payment stays, from its last change. After that it cannot be looked up, refunded or reconciled,
	// and its ID is free. An open payment stays until it finishes. A reload takes it for each payment at its next change.
	Retention time.Duration `yaml:"retention"`
	// How long the card number stays, from the payment's creation. A refund may need it. A reload takes it for all payments.
	// See docs/payment-history.md#dropping-card-numbers-early. Default: As `retention`.
	CardRetention time.Duration `yaml:"card_retention"`
	// Encrypts card numbers: 32 bytes in base64. See docs/card-payments.md#card-data. Default: A development key, on
	// loopback only.
	CardKey string `yaml:"card_key"`
	// Keys that only decrypt, for a rotation. A reload refuses to drop a key that is needed.
	OtherCardKeys []string `yaml:"other_card_keys"`
	// Which of `id`, `system`, `merchant` and `metadata` may read as a card number. See docs/security.md#card-numbers.
	AllowCardLike []string `yaml:"allow_card_like"`
	// The most authorizations that wait for an answer, in the whole cluster. They are exact. A dead node's permits return 2
	// s after the acquirer's `timeout`.
	Limits limits `yaml:"limits"`
	// Rules on what a card, merchant or system may do within a time. See docs/risk.md#velocity-rules.
	Velocity velocityRules `yaml:"velocity"`
	// Asks your own service before each authorization. See docs/risk.md.
	Check *checkSettings `yaml:"check"`
	// Where payments go. A reload adds, changes and drains them. See docs/acquirers.md.
	Acquirers []acquirerSettings `yaml:"acquirers"`
	// Makes a task of each payment, capture and refund that ends. Once a reload removes it, what is queued stays. See
	// docs/card-payments.md#clearing.
	Clearing *clearingSection `yaml:"clearing"`
	// Posts signed events to merchants. See docs/merchant-events.md.
	Notify []merchantEndpoint `yaml:"notify"`
	// How those events are delivered, for all merchants.
	NotifyDelivery notifyDelivery `yaml:"notify_delivery"`
	// Shares pending payments with an old system. A change needs a restart. See docs/migration.md.
	Migration *migrationSettings `yaml:"migration"`

	protocols map[string]acquirer.Factory
	checks    []Check
}

type acquirerSettings struct {
	// Stored in each payment. Its payments take refunds for as long as it stays under this name.
	Name string `yaml:"name" config:"required"`
	// `iso8583`, `http`, `simulated`, or the name of your own adapter. A change needs a restart. Default: `iso8583`.
	Protocol string `yaml:"protocol"`
	// `host:port`, or a URL for `http`.
	Address string `yaml:"address"`
	// The wait for a link, and then for an answer. Default: `10s`.
	Timeout time.Duration `yaml:"timeout"`
	// The first digits of its cards. The longest match wins. Default: Every card that no other takes.
	Prefixes []string `yaml:"prefixes"`
	// It takes no new payment, and still gets reversals, captures and refunds.
	Drain bool `yaml:"drain"`
	// Only one node connects, and the others send through it. If it dies, another takes over within about 7 s. A change
	// needs a restart.
	SingleLink bool `yaml:"single_link"`
	// The parts of an answer that may differ from its request, as in `[merchant]`. See
	// docs/acquirers.md#answers-that-contradict-their-request.
	Unchecked []string `yaml:"unchecked"`
	// Turns TLS on. `{}` trusts the system's authorities.
	TLS *tlsSettings `yaml:"tls"`

	ISO iso.Settings `yaml:",inline"`
	// For `http`: added to every call.
	Headers map[string]string `yaml:"headers"`
	// For `simulated`: how the stand-in behaves.
	Simulate simulation `yaml:"simulate"`
	// For your own adapter: passed to it. See docs/acquirers.md#an-adapter-in-go.
	Options map[string]string `yaml:"options"`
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

package cardpay

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/bojanz/currency"

	"github.com/paygrid/paygrid/config"
)

const (
	maxVelocityRules = 32
	longestWindow    = 366 * 24 * time.Hour
)

// velocityGroups are in the order in which a payment is counted. The narrowest is first, so that one
// card's flood takes no room from its merchant even for a moment.
var velocityGroups = []string{"card", "merchant", "system"}

type velocityRules []velocityRule

// A velocityRule bounds the payments of each card, merchant or system within a sliding window.
type velocityRule struct {
	// `card`, `merchant` or `system`. A card is its number, at every merchant, saved or not.
	By string `yaml:"by" config:"required"`
	// The window, up to `366d`. It slides: each payment leaves it exactly this long after it came.
	Within time.Duration `yaml:"within" config:"required"`
	// The most payments.
	MaxCount *int `yaml:"max_count"`
	// The most that their amounts add up to, in minor units. It needs `currency`.
	MaxAmount *int `yaml:"max_amount"`
	// The rule sees only payments in this currency. Give each currency a rule.
	Currency string `yaml:"currency"`
}

// window names the counts that the rule goes by, as in "card-1h". Rules with the same window share them.
func (r velocityRule) window() string { return r.By + "-" + r.span() }

func (r velocityRule) span() string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(r.Within.String())
}

// limits returns the rule as limits of the map of counts.
func (r velocityRule) limits() (limits []config.Limit) {
	name, where := r.window(), fmt.Sprintf("window = '%s'", r.window())
	if r.Currency != "" {
		name, where = name+"-"+r.Currency, fmt.Sprintf("%s AND currency = '%s'", where, r.Currency)
	}
	if r.MaxCount != nil {
		limits = append(limits, config.Limit{Name: name + "-count", PerTag: true, Where: where, Max: *r.MaxCount})
	}
	if r.MaxAmount != nil {
		limits = append(limits, config.Limit{Name: name + "-amount", PerTag: true, Where: where, Sum: "amount", Max: *r.MaxAmount})
	}
	return limits
}

func (rules velocityRules) definition() (definition config.Map) {
	for _, rule := range rules {
		definition.Limits = append(definition.Limits, rule.limits()...)
	}
	return definition
}

func (rules velocityRules) validate() error {
	if len(rules) > maxVelocityRules {
		return config.Invalid("velocity", "takes at most %d rules", maxVelocityRules)
	}
	given := map[string]bool{}
	for i := range rules {
		r, path := &rules[i], fmt.Sprint("velocity.", i)
		switch r.By = strings.ToLower(r.By); {
		case !slices.Contains(velocityGroups, r.By):
			return config.Invalid(path+".by", "must be card, merchant or system")
		case r.Within < time.Millisecond || r.Within > longestWindow:
			return config.Invalid(path+".within", "must be from 1ms to 366d")
		case r.MaxCount == nil && r.MaxAmount == nil:
			return config.Invalid(path, "needs max_count or max_amount")
		case r.MaxCount != nil && *r.MaxCount < 0:
			return config.Invalid(path+".max_count", "must not be negative")
		case r.MaxAmount != nil && *r.MaxAmount < 0:
			return config.Invalid(path+".max_amount", "must not be negative")
		case r.MaxAmount != nil && r.Currency == "":
			return config.Invalid(path+".max_amount", "needs a currency, in whose minor units it is")
		case r.Currency != "" && !currency.IsValid(r.Currency):
			return config.Invalid(path+".currency", "must be an ISO 4217 code in capitals, such as JPY")
		}
		for _, limit := range r.limits() {
			if given[limit.Name] {
				return config.Invalid(path, "an earlier rule already bounds %s; keep one of them", limit.Name)
			}
			given[limit.Name] = true
		}
	}
	return nil
}

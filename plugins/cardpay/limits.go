package cardpay

import (
	"context"
	"slices"

	"github.com/paygrid/paygrid/config"
)

// limits bound the authorizations that wait for an acquirer's answer.
type limits struct {
	// For each calling system.
	System *limit `yaml:"system"`
	// For each merchant.
	Merchant *limit `yaml:"merchant"`
	// For each acquirer.
	Acquirer *limit `yaml:"acquirer"`
}

type limit struct {
	// The most at once.
	Max int `yaml:"max" config:"required"`
	// Another `max` for each of these names.
	Overrides map[string]int `yaml:"overrides"`
}

func (l limits) definition() config.Map {
	definition := config.Map{SingleSlot: true}
	add := func(field string, l *limit) {
		if l != nil {
			definition.Limits = append(definition.Limits, config.Limit{By: field, Max: l.Max, Overrides: l.Overrides})
		}
	}
	add("system", l.System)
	add("merchant", l.Merchant)
	add("acquirer", l.Acquirer)
	return definition
}

func (s *service) declareLimits(ctx context.Context, running, next *setup) (err error) {
	if running.isBlank() || differ(running.Limits, next.Limits) {
		_, err = declare[flight](ctx, s.host, "inflight", next.Limits.definition())
	}
	return err
}

func (l limits) validate(acquirers []acquirerSettings) error {
	for _, limit := range l.definition().Limits {
		if limit.Max < 0 {
			return config.Invalid("limits."+limit.By+".max", "must not be negative")
		}
		for value, maximum := range limit.Overrides {
			switch path := "limits." + limit.By + ".overrides"; {
			case maximum < 0:
				return config.Invalid(path, "%s must not be negative", value)
			case !isText(value, 1, 64):
				return config.Invalid(path, "no payment can have the %s %q: that is 1 to 64 printable ASCII characters, with no space at either end", limit.By, value)
			case limit.By == "acquirer" && !slices.ContainsFunc(acquirers, func(a acquirerSettings) bool { return a.Name == value }):
				return config.Invalid(path, "no acquirer is named %q", value)
			}
		}
	}
	return nil
}

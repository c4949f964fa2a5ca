package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// A Token admits a client with a role: read, write or admin. With Maps, Queues or Plugins set, it
// reaches only what they name.
type Token struct {
	// Stands for the token in logs and in the audit trail. Default: Required.
	Name string `yaml:"name"`
	// What the client presents: at least 16 characters. Default: Required.
	Secret string `yaml:"secret"`
	// `read`, `write` or `admin`. Default: Required.
	Role string `yaml:"role" config:"lower"`
	// The maps that it reaches. A token with none of `maps`, `queues` and `plugins` reaches everything.
	Maps []string `yaml:"maps,omitempty"`
	// The queues that it reaches.
	Queues []string `yaml:"queues,omitempty"`
	// The plugins whose routes it reaches.
	Plugins []string `yaml:"plugins,omitempty"`
	// Makes it a tenant's token, to which only these systems' payments exist. See docs/security.md#tenants.
	//
	// A null is refused here and in Merchants, since it would lift the bound.
	Systems []string `yaml:"systems,omitempty" config:"notnull"`
	// The same for merchants. With both, a payment must match both.
	Merchants []string `yaml:"merchants,omitempty" config:"notnull"`
	// The most calls a second, on each node. Default: No limit.
	Rate float64 `yaml:"rate,omitempty"`
	// The most calls at once after a pause. It needs `rate`. Default: One second's.
	Burst int `yaml:"burst,omitempty"`
	// The most open connections to each node. Default: No limit.
	MaxConnections int `yaml:"max_connections,omitempty"`
}

// IsTenant reports whether the token is bound to systems or merchants.
func (t *Token) IsTenant() bool { return t.Systems != nil || t.Merchants != nil }

func (t *Token) validate() error {
	if len(t.Secret) < 16 {
		return Invalid("secret", "must have at least 16 characters")
	}
	if len(t.Maps)+len(t.Queues)+len(t.Plugins) == 0 && (t.Maps != nil || t.Queues != nil || t.Plugins != nil) {
		return errors.New("its maps, queues and plugins are empty, so it would reach everything: name some, or leave the keys out")
	}
	return cmp.Or(under(CheckName(t.Name), "name"), under(oneOf(t.Role, "read", "write", "admin"), "role"), t.validateTenant(), t.validateShare())
}

func (t *Token) validateShare() error {
	switch {
	case t.Rate != 0 && !(t.Rate >= 0.001 && t.Rate <= 1e9):
		return Invalid("rate", "must be a number of calls a second, from 0.001 to a billion")
	case t.Burst < 0 || t.Burst > 0 && t.Rate == 0:
		return Invalid("burst", "must be above 0, and needs a rate")
	case t.MaxConnections < 0:
		return Invalid("max_connections", "must not be negative")
	}
	return nil
}

func (t *Token) validateTenant() error {
	switch {
	case !t.IsTenant():
		return nil
	case t.Role == "admin":
		return Invalid("role", "an admin acts on the whole cluster, so it cannot be bound to systems or merchants: use read or write")
	case len(t.Plugins) == 0 && len(t.Maps)+len(t.Queues) > 0:
		return errors.New("systems and merchants bind payments, and not the entries of maps or queues, which are all that it reaches: add plugins, such as [cardpay]")
	}
	isName := func(name *string) error { return CheckName(*name) }
	return cmp.Or(checkOwners("systems", t.Systems), checkOwners("merchants", t.Merchants), each("maps", t.Maps, isName), each("queues", t.Queues, isName))
}

func checkOwners(key string, owners []string) error {
	if owners != nil && len(owners) == 0 {
		return Invalid(key, "is empty: name some, or leave the key out for a token that reaches all %s", key)
	}
	return each(key, owners, func(owner *string) error {
		if strings.HasSuffix(*owner, "*") {
			return fmt.Errorf("%.100q would be compared exactly, and is no pattern: name each one", *owner)
		}
		return CheckOwner(*owner)
	})
}

var validOwner = regexp.MustCompile(`^[!-~]([ -~]{0,62}[!-~])?$`)

// CheckOwner refuses what cannot name the system or the merchant of a payment.
func CheckOwner(name string) error {
	if !validOwner.MatchString(name) {
		return errors.New("must be 1 to 64 printable ASCII characters, with no space at either end")
	}
	return nil
}

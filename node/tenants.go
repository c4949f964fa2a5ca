package node

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugin"
)

// checkTenants refuses a tenant's token that names what it cannot be given. The plugins are configured.
func checkTenants(tokens []config.Token, all []plugin.Plugin) error {
	for i, token := range tokens {
		if !token.IsTenant() {
			continue
		}
		if err := checkTenant(token, all); err != nil {
			return config.Invalid(fmt.Sprint("security.tokens.", i), "token %s is bound to systems or merchants, and %v", token.Name, err)
		}
	}
	return nil
}

func checkTenant(token config.Token, all []plugin.Plugin) error {
	var served []string
	for _, p := range all {
		var shared []string
		if multitenant, ok := p.(plugin.Multitenant); ok {
			served, shared = append(served, p.Name()), multitenant.SharedQueues()
		}
		// What a plugin owns is known only once it runs, and is refused then. This finds the usual names sooner.
		for i, name := range slices.Concat(token.Maps, token.Queues) {
			if isQueue := i >= len(token.Maps); strings.HasPrefix(name, p.Name()+".") || isQueue && slices.Contains(shared, name) {
				return fmt.Errorf("%s holds plugin %s's data for all tenants: leave it out, and use the plugin's routes", name, p.Name())
			}
		}
	}
	for _, name := range token.Plugins {
		if !slices.Contains(served, name) {
			return fmt.Errorf("%.140q is none of this binary's plugins that keep tenants apart, which are %q: use another token for it", name, served)
		}
	}
	return nil
}

package config

import (
	"slices"
	"strings"
	"testing"
)

func tokenWith(keys string) string {
	return "security:\n  tokens:\n  - {name: shop, secret: shop-0123456789ab, " + keys + "}"
}

func TestATenantsTokenKeepsItsOwnersAsTyped(t *testing.T) {
	token := parse(t, tokenWith(`role: write, systems: shop-a, merchants: [0042, "A, Inc."]`)).Security.Tokens[0]
	if !token.IsTenant() || !slices.Equal(token.Systems, []string{"shop-a"}) || !slices.Equal(token.Merchants, []string{"0042", "A, Inc."}) {
		t.Errorf("got %+v", token)
	}
}

func TestATenantsTokenThatCannotMeanWhatItSaysIsRefused(t *testing.T) {
	t.Setenv("PAYGRID_TEST_EMPTY", "")
	for keys, want := range map[string]string{
		`role: write, systems: []`:                                        `.systems: is empty`,
		`role: write, systems: [a], merchants: []`:                        `.merchants: is empty`,
		`role: write, systems: `:                                          `.systems: has no value; expected a list`,
		`role: write, merchants: null`:                                    `.merchants: has no value`,
		`role: write, merchants: [M1, ~]`:                                 `.merchants.1: has no value`,
		`role: write, systems: "${PAYGRID_TEST_EMPTY}"`:                   `.systems.0: must be 1 to 64`,
		`role: write, merchants: ["M1 "]`:                                 `.merchants.0: must be 1 to 64`,
		`role: write, systems: ["shop-*"]`:                                `.systems.0: "shop-*" would be compared exactly`,
		`role: Admin, systems: [a]`:                                       `.role: an admin acts on the whole cluster`,
		`role: read, systems: [a], maps: [orders]`:                        `: systems and merchants bind payments`,
		`role: read, systems: [a], plugins: [p], queues: [holds/release]`: `.queues.0: "holds/release" is not a name`,
	} {
		if _, err := Parse("grid.yaml", []byte(tokenWith(keys))); err == nil || !strings.Contains(err.Error(), "grid.yaml:3: security.tokens.0"+want) {
			t.Errorf("%s: got %v, want %s", keys, err, want)
		}
	}
}

package cmd

import (
	"bytes"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/config"
)

var (
	// fileOnly are the keys that look as if they had a variable, without their underscores.
	fileOnly = regexp.MustCompile(`^PAYGRID(CLUSTER|SECURITY)?(SHARDS|REPLICAS|REBUILDAFTER|GOSSIPKEY|ACCEPTEDGOSSIPKEYS|ENCRYPTIONKEY|OLDENCRYPTIONKEYS|TOKENS|TLS(CA|CERT|KEY))$`)
	// serviceLink is what Kubernetes and Docker set for a service whose name begins with paygrid.
	serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT|PORT)(_|$)`)
	comment     = regexp.MustCompile(`(?m)^\s*#.*`)
)

// unreadVariables returns the PAYGRID_ variables that neither paygrid nor the file at path names. It
// refuses one that is surely meant as a setting; another may be a plugin's own.
func (c *cli) unreadVariables(path string) (unread []string, err error) {
	known := []string{"PAYGRID_CONFIG", "PAYGRID_SERVER", "PAYGRID_TOKEN", "PAYGRID_CA"}
	for _, s := range nodeSettings(new(config.Node)) {
		known = append(known, s.variable())
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, nil // a pipe cannot be read a second time
	}
	file, _ := os.ReadFile(path)                                           // there may be none
	file = comment.ReplaceAll(bytes.ReplaceAll(file, []byte{0}, nil), nil) // without its zeros, UTF-16 has the names too
	squeezed := func(name string) string { return strings.ReplaceAll(strings.ToUpper(name), "_", "") }
	for _, variable := range c.environ {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, "PAYGRID_") || value == "" || slices.Contains(known, name) ||
			serviceLink.MatchString(name) || bytes.Contains(file, []byte("${"+name+"}")) {
			continue
		}
		if i := slices.IndexFunc(known, func(other string) bool { return squeezed(other) == squeezed(name) }); i >= 0 {
			return nil, wrongUsage("%s is not read; the variable is %s", name, known[i])
		} else if fileOnly.MatchString(squeezed(name)) {
			return nil, wrongUsage("%s is not read: only the keys under node have variables; write ${%[1]s} as the value in %s", name, defaultConfig)
		}
		unread = append(unread, name)
	}
	return unread, nil
}

package provision

import (
	"crypto/tls"
	"crypto/x509"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func certificateOf(t *testing.T, c config.Config, hosts ...string) *x509.Certificate {
	t.Helper()
	leaf, roots := must.Get(tls.LoadX509KeyPair(c.Security.TLS.Cert, c.Security.TLS.Key)).Leaf, x509.NewCertPool()
	roots.AppendCertsFromPEM(must.Get(os.ReadFile(c.Security.TLS.CA)))
	for _, host := range hosts {
		must.Get(leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}))
	}
	return leaf
}

func TestNodesShareTheClustersSettingsAndHaveTheirOwnCertificates(t *testing.T) {
	t.Setenv("HOOK", "http://127.0.0.1:9000/")
	dir, base := filepath.Join(t.TempDir(), "prod"), filepath.Join(t.TempDir(), "base.yaml")
	must.OK(t, os.WriteFile(base, []byte("\ufeffnode: {memory_budget: 1GiB}\r\ncluster: {shards: 12}\r\nqueues:\r\n  # Receipts.\r\n  mail:\r\n    webhook: ${HOOK}\r\n"), 0o600))
	nodes := must.Get(ParseNodes([]string{"a=10.0.0.1", " b = b.example.com", "c=10.0.0.1"}))
	paths := must.Get(Create(dir, Options{Nodes: nodes, Hosts: []string{"grid.example.com"}, Encrypt: true, Base: base}))
	paths = append(paths, must.Get(Add(dir, must.Get(ParseNodes([]string{"d=[fd00::4]"})), nil))...)

	first := must.Get(config.Load(paths[0]))
	initialMembers := []string{"10.0.0.1:7700", "b.example.com:7700", "10.0.0.1:7701"}
	for i, wanted := range []config.Node{
		{HTTPAddr: "10.0.0.1:7780", Expect: 3}, {HTTPAddr: "b.example.com:7780", Expect: 3}, {HTTPAddr: "10.0.0.1:7781", Expect: 3}, {HTTPAddr: "[fd00::4]:7780"},
	} {
		c := must.Get(config.Load(paths[i]))
		if c.Node.HTTPAddr != wanted.HTTPAddr || c.Node.Expect != wanted.Expect || !slices.Equal(c.Node.Join, initialMembers) || c.Node.MemoryBudget != 1<<30 {
			t.Errorf("%s has %+v", paths[i], c.Node)
		}
		certificateOf(t, c, "localhost", strings.Trim(wanted.HTTPAddr[:len(wanted.HTTPAddr)-5], "[]"))
		c.Security.TLS = first.Security.TLS
		if c.Cluster != first.Cluster || c.Cluster.ID == "" || c.Cluster.Shards != 12 || c.Security.EncryptionKey == "" || !reflect.DeepEqual(c.Security, first.Security) {
			t.Errorf("%s differs from the first node's, or lacks a setting", paths[i])
		}
		if text := string(must.Get(os.ReadFile(paths[i]))); !strings.Contains(text, "${HOOK}") || !strings.Contains(text, "# Receipts.") {
			t.Errorf("%s has lost a variable or a comment", paths[i])
		}
	}

	old := certificateOf(t, first)
	must.Get(Renew(dir, []string{"*.paygrid.svc"}))
	if certificateOf(t, first, "10.0.0.1", "grid.example.com", "a.paygrid.svc").Equal(old) {
		t.Error("the certificate was not renewed")
	}
	must.OK(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if mode := must.Get(entry.Info()).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, mode)
		}
		return err
	}))

	if _, err := Create(dir, Options{Nodes: nodes}); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a second Create gave %v", err)
	}
	if _, err := Add(dir, nodes[1:2], nil); err == nil || !strings.Contains(err.Error(), "already a node named b") {
		t.Errorf("adding a node again gave %v", err)
	}
}

func TestTheTokensOfTheBaseFileAreKept(t *testing.T) {
	t.Setenv("APP_TOKEN", "app-0123456789abc")
	const token = `{name: app, role: write, secret: "${APP_TOKEN}", maps: orders}`
	for _, tokens := range []string{token, "[" + token + "]"} {
		dir, base := filepath.Join(t.TempDir(), "prod"), filepath.Join(t.TempDir(), "base.yaml")
		must.OK(t, os.WriteFile(base, []byte("security: {tokens: "+tokens+"}"), 0o600))
		paths := must.Get(Create(dir, Options{Nodes: []Node{{"a", "10.0.0.1"}}, Base: base}))
		got := must.Get(config.Load(paths[0])).Security.Tokens
		if len(got) != 3 || !reflect.DeepEqual(got[2], config.Token{Name: "app", Role: "write", Secret: "app-0123456789abc", Maps: []string{"orders"}}) {
			t.Errorf("%s gave %+v", tokens, got)
		}
	}
}

func TestPaymentsAreKeptFor400DaysUnlessTheBaseFileSaysOtherwise(t *testing.T) {
	base := filepath.Join(t.TempDir(), "grid.yaml")
	must.OK(t, os.WriteFile(base, []byte("plugins: {cardpay: {confirm_within: 1m}, qrpay: {Retention: 2d}, calendar: {}}"), 0o600))
	nodes, err := ParseNodes([]string{"n1=127.0.0.1"})
	must.OK(t, err)
	paths, err := Create(t.TempDir(), Options{Nodes: nodes, Base: base})
	must.OK(t, err)
	written, err := os.ReadFile(paths[0])
	must.OK(t, err)
	if want := "{cardpay: {confirm_within: 1m, retention: 400d}, qrpay: {Retention: 2d}, calendar: {}}"; !strings.Contains(string(written), want) {
		t.Errorf("got %s; want %s", written, want)
	}
}

func TestABadNodeIsRefused(t *testing.T) {
	for _, text := range []string{"n1", "n1=", "=10.0.0.1", "n1=10.0.0.1:7700", "n1=0.0.0.0", "n1=*.svc", "../n1=10.0.0.1", "..=10.0.0.1", "n1=a b"} {
		if nodes, err := ParseNodes([]string{text}); err == nil {
			t.Errorf("%q gave %v", text, nodes)
		}
	}
}

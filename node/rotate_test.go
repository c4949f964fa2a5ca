package node_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/ops/provision"
	"github.com/paygrid/paygrid/internal/ops/settings"
	"github.com/paygrid/paygrid/internal/server/httpapi"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func keyOf(b byte) string { return base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{b}, 32)) }

func wantReload(t *testing.T, c *gridtest.Cluster, text string, restart ...string) {
	t.Helper()
	if got, err := c.Reload(text); err != nil || !slices.Equal(got, restart) {
		t.Fatalf("the reload gave %q, %v", got, err)
	}
}

func wantReloadRefused(t *testing.T, c *gridtest.Cluster, text, reason string) {
	t.Helper()
	if _, err := c.Reload(text); err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want a refusal that says %q", err, reason)
	}
}

// countOn keeps a counter rising through a node. advance waits for it to have done so.
func countOn(t *testing.T, n *gridtest.Node) (advance, stop func()) {
	var count atomic.Int64
	counters := grid.NewMap[string, int64](n.Grid(), "counters")
	stop = meanwhile(t, func() {
		next := count.Load() + 1
		key := fmt.Sprint(n.Name(), next%8)
		if err := counters.Put(t.Context(), key, next); err != nil {
			t.Errorf("a put through %s: %v", n.Name(), err)
		} else if got, _, err := counters.Get(t.Context(), key); got != next {
			t.Errorf("a get through %s gave %d, not %d: %v", n.Name(), got, next, err)
		}
		count.Store(next)
		time.Sleep(5 * time.Millisecond) // spares the CPU
	})
	return func() {
		from := count.Load()
		gridtest.Eventually(t, "traffic flows", func() bool { return count.Load() > from+2 || t.Failed() })
	}, stop
}

func findingsOf(t *testing.T, body []byte, check string) (all string) {
	var diagnosis api.Diagnosis
	must.OK(t, json.Unmarshal(body, &diagnosis))
	for _, f := range diagnosis.Findings {
		if f.Check == check {
			all += fmt.Sprintln(f.Level, f.Detail)
		}
	}
	return all
}

func TestCertificatesTheAuthorityAndTheGossipKeyChangeUnderTraffic(t *testing.T) {
	t.Parallel()
	prod, live := t.TempDir(), t.TempDir()
	must.Get(provision.Create(prod, provision.Options{Nodes: must.Get(provision.ParseNodes([]string{"n1=127.0.0.1", "n2=127.0.0.1", "n3=127.0.0.1"}))}))
	read := func(path ...string) []byte { return must.Get(os.ReadFile(filepath.Join(path...))) }
	put := func(node, name string, data []byte) {
		must.OK(t, os.WriteFile(filepath.Join(live, node+name), data, 0o600))
	}
	deploy := func(nodes ...string) {
		for _, node := range nodes {
			for _, name := range []string{"ca.pem", "cert.pem", "key.pem"} {
				put(node, name, read(prod, node, name))
			}
		}
	}
	gossip := func(key byte, accepted ...string) string {
		return fmt.Sprintf("security: {gossip_key: %q, accepted_gossip_keys: [%s]}", keyOf(key), strings.Join(accepted, ","))
	}
	deploy("n1", "n2", "n3")
	text := gossip(1)
	var plain atomic.Bool
	c := gridtest.Start(t, gridtest.Options{Config: text, Configure: func(c *config.Config) {
		if prefix := filepath.Join(live, c.Node.Name); !plain.Load() {
			c.Security.TLS = config.TLS{CA: prefix + "ca.pem", Cert: prefix + "cert.pem", Key: prefix + "key.pem"}
		}
		c.Node.RESPAddr = "127.0.0.1:0"
	}})
	advanceFirst, stopFirst := countOn(t, c.Node(0))
	advanceSecond, stopSecond := countOn(t, c.Node(1))
	defer stopFirst()
	defer stopSecond()
	step := func(text string) {
		t.Helper()
		wantReload(t, c, text)
		advanceFirst()
		advanceSecond()
	}
	client := func(bundle []byte) *http.Client {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(bundle)
		settings := &tls.Config{RootCAs: roots, ClientSessionCache: tls.NewLRUClientSessionCache(4)}
		return &http.Client{Transport: &http.Transport{TLSClientConfig: settings, DisableKeepAlives: true}}
	}
	get := func(client *http.Client, path string) (body []byte, resumed bool, err error) {
		response, err := client.Get(c.Node(0).URL() + path)
		if err != nil {
			return nil, false, err
		}
		defer response.Body.Close()
		body, err = io.ReadAll(response.Body)
		return body, response.TLS.DidResume, err
	}
	wantShown := func() {
		t.Helper()
		want := must.Get(tls.X509KeyPair(read(prod, "n1", "cert.pem"), read(prod, "n1", "key.pem")))
		settings := &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{want}}
		for _, port := range []string{"http", "resp", "cluster"} {
			conn := must.Get(tls.Dial("tcp", c.Node(0).Addr(port), settings))
			if !conn.ConnectionState().PeerCertificates[0].Equal(want.Leaf) {
				t.Errorf("the %s port shows another certificate", port)
			}
			_ = conn.Close()
		}
	}

	t.Log("bad files change nothing")
	oldBundle := read(prod, "ca.pem")
	for _, bad := range []struct {
		name, reason string
		data         []byte
	}{
		{"key.pem", "does not match", read(prod, "n2", "key.pem")},
		{"cert.pem", "security.tls", []byte("half")},
		{"ca.pem", "holds no PEM certificate", nil},
		{"ca.pem", "cut short", slices.Concat(oldBundle, oldBundle[:200])},
		{"cert.pem", "has expired", expired(t, prod, "n1")},
	} {
		put("n1", bad.name, bad.data)
		wantReloadRefused(t, c, text, bad.reason)
		deploy("n1")
	}
	plain.Store(true)
	wantReload(t, c, "", "security.gossip_key", "security.tls")
	plain.Store(false)
	wantShown()

	t.Log("the nodes' certificates")
	must.Get(provision.Renew(prod, nil))
	deploy("n1", "n2", "n3")
	response, err := client(oldBundle).Post(c.Node(0).URL()+"/v1/config/reload", "", nil)
	must.OK(t, err)
	if body := must.Get(io.ReadAll(response.Body)); response.Body.Close() != nil || bytes.Count(body, []byte(`["security.tls.cert"]`)) != 3 {
		t.Errorf("the reload of all nodes gave %s", body)
	}
	step(text)
	wantShown()
	var trail api.AuditPage
	body, _, err := get(client(oldBundle), "/v1/audit?action=config.reload&target=n1&limit=2")
	must.OK(t, err, json.Unmarshal(body, &trail))
	if got := trail.Records[1].Changes; len(got) != 1 || got[0].Key != "security.tls.cert" || len(got[0].New) != 24 || got[0].Old == got[0].New {
		t.Errorf("the record of the reload has %+v", got)
	}
	stated := "security: {tls: {ca: n1ca.pem, cert: n1cert.pem, key: other.pem}, gossip_key: " + keyOf(1) + "}"
	comparison := must.Get(json.Marshal(httpapi.Comparison{Digests: settings.Stated(must.Get(config.Parse("", []byte(stated))), []byte(stated))}))
	response, err = client(oldBundle).Post(c.Node(0).URL()+"/v1/config/compare", "application/json", bytes.NewReader(comparison))
	must.OK(t, err)
	if body := must.Get(io.ReadAll(response.Body)); response.Body.Close() != nil || !bytes.Contains(body, []byte(`["security.tls.key"]`)) {
		t.Errorf("a file is compared by its files' names, and gave %s", body)
	}

	t.Log("the authority")
	oldClient := client(oldBundle)
	for i := range 2 {
		if _, resumed, err := get(oldClient, "/healthz"); err != nil || resumed != (i == 1) {
			t.Fatalf("call %d: resumed %t, %v", i, resumed, err)
		}
	}
	must.Get(provision.NewAuthority(prod))
	both := read(prod, "ca.pem")
	must.Get(provision.Renew(prod, nil))
	put("n1", "cert.pem", read(prod, "n1", "cert.pem"))
	put("n1", "key.pem", read(prod, "n1", "key.pem"))
	wantReloadRefused(t, c, text, "unknown authority")
	deploy("n1")
	wantReloadRefused(t, c, text, "n2 would not accept the new certificate")
	for _, n := range c.Nodes()[1:] {
		put(n.Name(), "ca.pem", both)
		must.Get(n.Reload())
	}
	if body, _, err := get(oldClient, "/v1/cluster/doctor"); err != nil || !strings.Contains(findingsOf(t, body, "settings"), "n1 differs from other nodes in security.tls.ca") {
		t.Errorf("doctor gave %s, %v", body, err)
	}
	step(text)
	must.Get(provision.DropAuthority(prod))
	deploy("n1")
	wantReloadRefused(t, c, text, "no longer accept the certificate of n2")
	deploy("n2", "n3")
	for _, n := range c.Nodes() {
		put(n.Name(), "ca.pem", both)
	}
	step(text)
	deploy("n1", "n2", "n3")
	step(text)
	wantShown()
	if _, resumed, err := get(oldClient, "/healthz"); err == nil {
		t.Errorf("a client of the old authority's got through; resumed: %t", resumed)
	}
	if body, _, err := get(client(read(prod, "ca.pem")), "/metrics"); bytes.Count(body, []byte("\npaygrid_authority_expiry")) != 1 {
		t.Errorf("the metrics do not have one authority: %v", err)
	}

	t.Log("the gossip key")
	wantReloadRefused(t, c, gossip(2, keyOf(1)), "n2 would not accept the new key")
	step(gossip(1, keyOf(2), keyOf(3)))
	wantReloadRefused(t, c, gossip(2), "no longer accept the key that n2 sends with")
	step(gossip(2, keyOf(1), keyOf(3)))
	step(gossip(2, keyOf(3)))
	step(gossip(2))
	// A node that comes back at another address must greet the others, with only the new secrets.
	c.Node(2).Stop()
	c.Node(2).Restart()
	step(gossip(2))
}

func TestTheEncryptionKeyChangesInARollingRestart(t *testing.T) {
	t.Parallel()
	const entries = 500
	under := func(key byte, old ...string) string {
		return fmt.Sprintf("%s\nsecurity: {encryption_key: %q, old_encryption_keys: [%s]}", onDisk, keyOf(key), strings.Join(old, ","))
	}
	c := gridtest.Start(t, gridtest.Options{Config: under(1)})
	fill(t, c.Grid(), entries)
	awaitDisk(t, c)
	backup := request(t, c.Node(0), "POST /v1/cluster/backup", "", 200)
	wantFindings := func(text string, count int) {
		t.Helper()
		gridtest.Eventually(t, "doctor says: "+text, func() bool {
			return strings.Count(findingsOf(t, request(t, c.Node(0), "GET /v1/cluster/doctor", "", 200), "secrets"), text) == count
		})
	}

	wantReloadRefused(t, c, under(2), "still needs the key that it runs with")
	wantReloadRefused(t, c, onDisk, "cannot begin or cease to be encrypted")
	wantReload(t, c, under(2, keyOf(1)), "security.encryption_key")
	for i, n := range c.Nodes() {
		wantFindings("still needs the old encryption key", 3-i)
		advance, stop := countOn(t, c.Node((i+1)%3))
		advance()
		n.Stop()
		n.Restart()
		advance()
		stop()
	}
	wantFindings("no data folder needs an old encryption key", 1)
	wantReload(t, c, under(2))
	c.Restart(c.Nodes()...)
	wantFilled(t, c.Grid(), entries)

	// An old backup opens once its key is listed, and a cluster of one has no peer to be filled from.
	lone := gridtest.Start(t, gridtest.Options{Nodes: 1, Config: under(2)})
	request(t, lone.Node(0), "POST /v1/cluster/restore", string(backup), 400)
	wantReload(t, lone, under(2, keyOf(9), keyOf(1)))
	request(t, lone.Node(0), "POST /v1/cluster/restore", string(backup), 200)
	for _, text := range []string{under(3, keyOf(2)), under(3)} {
		lone.SetConfig(text)
		lone.Node(0).Restart()
		wantFilled(t, lone.Grid(), entries)
	}
}

// expired returns a node's certificate with an end that has passed.
func expired(t *testing.T, dir, node string) []byte {
	t.Helper()
	authority := must.Get(tls.LoadX509KeyPair(filepath.Join(dir, "ca.pem"), filepath.Join(dir, "ca-key.pem")))
	own := must.Get(tls.LoadX509KeyPair(filepath.Join(dir, node, "cert.pem"), filepath.Join(dir, node, "key.pem"))).Leaf
	own.NotAfter = time.Now().Add(-time.Hour)
	signed := must.Get(x509.CreateCertificate(rand.Reader, own, authority.Leaf, own.PublicKey, authority.PrivateKey))
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
}

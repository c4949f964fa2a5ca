//go:build linux

package e2e

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

const securedConfig = `
cluster: {shards: 1}
maps: {orders: {}, pending: {}}
plugins: {cardpay: {confirm_within: 1h, acquirers: [{name: main, protocol: simulated, timeout: 1m}]}}
security:
  tokens:
    - {name: orders, secret: orders-0123456789, role: write, maps: [orders]}
    - {name: checkout, secret: checkout-0123456789, role: write, plugins: [cardpay]}
`

// secured is three nodes that run from what paygrid init wrote.
type secured struct {
	dir, join string
	config    config.Config
	secrets   map[string]string // by token
	tls       *tls.Config
	operator  shell
	nodes     []*server
}

func startSecured(t *testing.T, text string, variables ...string) *secured {
	s := &secured{dir: filepath.Join(t.TempDir(), "prod"), secrets: map[string]string{"wrong": "wrong-0123456789"}}
	shell{}.run(t, 0, "init", s.dir, "--encrypt", "--from", writeFile(t, "grid.yaml", text))
	var err error
	s.config, err = config.Load(filepath.Join(s.dir, "n1", "grid.yaml"))
	must.OK(t, err)
	for _, token := range s.config.Security.Tokens {
		s.secrets[token.Name] = token.Secret
	}
	s.tls = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	s.tls.RootCAs.AppendCertsFromPEM([]byte(readFile(t, filepath.Join(s.dir, "ca.pem"))))

	s.nodes = []*server{s.newNode(t, "n1"), s.newNode(t, "n2"), s.newNode(t, "n3")}
	s.join = "--join=" + s.nodes[0].clusterAddr + "," + s.nodes[1].clusterAddr + "," + s.nodes[2].clusterAddr
	for _, n := range s.nodes {
		n.variables = variables
		n.start(t, s.join)
	}
	for _, n := range s.nodes {
		n.awaitReady(t)
	}
	s.operator = strings.Fields(strings.NewReplacer("export ", "", "'", "").Replace(readFile(t, filepath.Join(s.dir, "admin.env"))))
	s.operator = append(s.operator, shellFor(s.nodes[0].url)...)
	return s
}

func (s *secured) newNode(t *testing.T, name string) *server {
	n := newServer(t, name, filepath.Join(s.dir, name, "grid.yaml"))
	n.token, n.client = s.secrets["admin"], &http.Client{Transport: &http.Transport{TLSClientConfig: s.tls}}
	return n
}

func TestAClusterFromInit(t *testing.T) {
	startsProcesses(t)
	s := startSecured(t, securedConfig)
	first := s.nodes[0]
	// These are left to time out while the rest runs.
	slow := tls.Client(dial(t, first.httpAddr), s.tls)
	_, err := slow.Write([]byte("GET /healthz HTTP/1.1\r\n"))
	must.OK(t, err)
	idle := []net.Conn{slow, dial(t, first.httpAddr), dial(t, first.clusterAddr)}

	t.Run("has the pinned ID", func(t *testing.T) { wantText(t, s.operator.run(t, 0, "status"), s.config.Cluster.ID) })
	t.Run("speaks only TLS to clients", s.testClientTLS)
	t.Run("holds each token to its role", s.testRoles)
	t.Run("logs an admin's changes without secrets", s.testAudit)
	t.Run("keeps strangers out", s.testStrangers)
	t.Run("encrypts gossip", s.testGossip)
	t.Run("takes a node back at an address that its certificate lacks", func(t *testing.T) {
		back := s.nodes[2]
		back.clusterAddr = strings.Replace(back.clusterAddr, "127.0.0.1", "127.0.0.2", 1)
		shell{}.run(t, 0, "init", s.dir, "--renew")
		back.start(t, "--join", byName(first.clusterAddr)).awaitReady(t)
		first.awaitCluster(t, 3)
	})
	t.Run("encrypts what it stores", s.testAtRest)
	t.Run("takes a node from init --add", func(t *testing.T) {
		shell{}.run(t, 0, "init", s.dir, "--add", "n4=127.0.0.1")
		s.newNode(t, "n4").start(t, "--join", first.clusterAddr).awaitReady(t)
	})
	t.Run("hangs up on slow and idle connections", func(t *testing.T) {
		for _, conn := range idle {
			awaitHangUp(t, conn)
		}
	})
}

func (s *secured) testClientTLS(t *testing.T) {
	n := s.nodes[0]
	caller{url: "http://" + n.httpAddr}.want(t, 400, "GET /healthz", "")
	wantText(t, shellFor(n.url).run(t, 1, "status"), "--ca")
	plain := dial(t, n.respAddr)
	_, err := plain.Write([]byte("PING\r\n"))
	if must.OK(t, err); strings.Contains(awaitHangUp(t, plain), "NOAUTH") {
		t.Error("the Redis port answered without TLS")
	}
}

func (s *secured) testAudit(t *testing.T) {
	const password, signing = "hook-password", "whsec_c2lnbmluZy1zZWNyZXQtMDEyMzQ1Njc4OQ=="
	file := writeFile(t, "grid.yaml", `queues: {mail: {webhook: "http://user:`+password+`@127.0.0.1:9/", secret: "`+signing+`"}}`)
	s.operator.run(t, 0, "config", "apply", file)
	shown := s.operator.run(t, 0, "config", "show")
	s.nodes[0].awaitLog(t, "path=/v1/config")
	log := readFile(t, s.nodes[0].logFile)
	for _, parts := range [][]string{{"token=admin", "path=/v1/config", "mail"}, {"token=admin", "path=/v1/cluster/backup"}, {"token=app", "status=403"}} {
		found := false
		for line := range strings.Lines(log) {
			found = found || strings.Contains(line, "admin change") && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
		}
		if !found {
			t.Errorf("no change is logged with %v:\n%s", parts, log)
		}
	}
	secrets := []string{password, signing, s.config.Security.GossipKey, s.config.Security.EncryptionKey, "4111111111111111"}
	for _, secret := range slices.AppendSeq(secrets, maps.Values(s.secrets)) {
		if strings.Contains(log+shown, secret) {
			t.Errorf("the log or the shown definitions have the secret %s", secret)
		}
	}
	for _, n := range s.nodes {
		for _, path := range filesHolding(t, n.dataDir, `"catalog":"`) {
			t.Errorf("%s has the definitions, and so their secrets, unencrypted", path)
		}
	}
}

func (s *secured) testStrangers(t *testing.T) {
	target, own := s.nodes[0].clusterAddr, readFile(t, s.nodes[1].config)
	other := filepath.Join(t.TempDir(), "other")
	shell{}.run(t, 0, "init", other, "--nodes", "n9=127.0.0.1")
	// Each lacks one thing, and has all the rest.
	lacking := func(replacements ...string) string {
		return writeFile(t, "grid.yaml", strings.NewReplacer(append(replacements,
			"ca.pem", filepath.Join(s.dir, "ca.pem"), "cert.pem", filepath.Join(s.dir, "n2", "cert.pem"), "key.pem", filepath.Join(s.dir, "n2", "key.pem"),
		)...).Replace(own))
	}
	bothAuthorities := writeFile(t, "both.pem", readFile(t, filepath.Join(s.dir, "ca.pem"))+readFile(t, filepath.Join(other, "ca.pem")))
	strangers := map[*server]string{}
	for message, file := range map[string]string{
		"belongs to another cluster": lacking(s.config.Cluster.ID, "another"),
		"gossip key differs":         lacking(s.config.Security.GossipKey, strings.Repeat("A", 43)+"="),
		"only one end uses TLS":      lacking("ca.pem", `""`, "cert.pem", `""`, "key.pem", `""`),
		"remote error: tls":          lacking("ca.pem", bothAuthorities, "cert.pem", filepath.Join(other, "n9", "cert.pem"), "key.pem", filepath.Join(other, "n9", "key.pem")),
		"unknown authority":          filepath.Join(other, "n9", "grid.yaml"),
		"security.tls.cert":          lacking("ca.pem", filepath.Join(other, "ca.pem")),
	} {
		strangers[newServer(t, "stranger", file).start(t, "--join", target, "--expect=0")] = message
	}
	// An empty node of this cluster, which cannot reach the others, must not bootstrap a second one.
	wiped := s.newNode(t, "n2")
	strangers[wiped.start(t, "--expect=1", "--join", wiped.clusterAddr+","+newServer(t, "silent", "").clusterAddr)] = "waiting for other nodes"
	for stranger, message := range strangers {
		stranger.awaitLog(t, message)
	}

	anonymous := tls.Client(dial(t, target), s.tls)
	if _, err := anonymous.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "certificate required") {
		t.Errorf("the cluster port gave %v to a caller with no certificate", err)
	}
	s.nodes[0].awaitCluster(t, 3)
}

func (s *secured) testAtRest(t *testing.T) {
	const value = "a-value-0123456789-to-find"
	n := s.nodes[2]
	n.want(t, 200, "PUT /v1/maps/orders/entries/early", value)
	gridtest.Eventually(t, "a snapshot", func() bool {
		n.want(t, 200, "PUT /v1/maps/orders/entries/filler", strings.Repeat("x", 1<<20))
		snapshots, _ := filepath.Glob(filepath.Join(n.dataDir, "raft", "snapshots", "1", "state"))
		return len(snapshots) > 0
	})
	n.want(t, 200, "PUT /v1/maps/orders/entries/late", value)
	file := filepath.Join(t.TempDir(), "grid.backup")
	s.operator.run(t, 0, "backup", file)
	wantText(t, shell{}.run(t, 0, "restore", "--check", file), "is whole", ", encrypted")

	n.signal(syscall.SIGTERM)
	if paths := filesHolding(t, n.dataDir, value); len(paths) > 0 {
		t.Errorf("the value is in clear in %v", paths)
	}
	right := n.config
	n.config = filepath.Join(filepath.Dir(right), "other-key.yaml")
	must.OK(t, os.WriteFile(n.config, []byte(strings.Replace(readFile(t, right), s.config.Security.EncryptionKey, strings.Repeat("A", 43)+"=", 1)), 0o600))
	n.start(t, s.join).awaitEnd(t, "encryption key is not the one")
	other := n.config
	n.config = right
	n.start(t, s.join).awaitReady(t).signal(syscall.SIGTERM)

	// A key is changed by replacing the node.
	n.config = other
	must.OK(t, os.RemoveAll(n.dataDir))
	n.start(t, s.join).awaitReady(t).awaitCluster(t, 3)
}

// testGossip takes the port of a node that it has killed, and reads what the others still send there.
// That node must have run for a while: gossip learns of a new one only after it has joined.
func (s *secured) testGossip(t *testing.T) {
	gone := s.nodes[2]
	id := s.nodes[0].awaitCluster(t, 3).Nodes[2].ID
	key, err := base64.StdEncoding.DecodeString(s.config.Security.GossipKey)
	block, blockErr := aes.NewCipher(key)
	must.OK(t, err, blockErr)
	gcm, err := cipher.NewGCM(block)
	must.OK(t, err)
	gone.signal(syscall.SIGKILL)
	port, err := net.ListenPacket("udp", gone.clusterAddr)
	must.OK(t, err)
	defer port.Close()
	must.OK(t, port.SetDeadline(time.Now().Add(time.Minute)))
	for buffer, named := make([]byte, 64<<10), false; !named; {
		n, _, err := port.ReadFrom(buffer)
		must.OK(t, err)
		// A type, the label behind its length, a version, the nonce, and the sealed message.
		label, rest := buffer[2:2+buffer[1]], buffer[3+int(buffer[1]):n]
		message, err := gcm.Open(nil, rest[:gcm.NonceSize()], rest[gcm.NonceSize():], label)
		must.OK(t, err)
		named = bytes.Contains(message, []byte(id))
	}
}

// Package provision owns what "paygrid init" writes: a certificate authority, and for each node a
// folder with its certificate, its key and a grid.yaml that has the cluster's ID, keys and tokens.
package provision

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/durable"
)

const (
	authorityFile    = "ca.pem"
	authorityKeyFile = "ca-key.pem"
	certificateFile  = "cert.pem"
	keyFile          = "key.pem"
	configFile       = "grid.yaml"
)

// Options describe a new cluster.
type Options struct {
	Nodes   []Node
	Hosts   []string // further names by which clients reach any node
	Encrypt bool     // logs, snapshots and backups
	Base    string   // a grid.yaml whose other settings every node gets, or ""
}

// Create writes a new cluster's files into dir, which must not hold any. It returns each node's grid.yaml.
func Create(dir string, options Options) (paths []string, err error) {
	if present, _ := os.ReadDir(dir); len(present) > 0 { // any other fault shows below
		return nil, fmt.Errorf("%s is not empty, and new keys would shut out the nodes that have the old ones: name another folder, or use --add or --renew", dir)
	}
	settings, err := readDocument(options.Base)
	if err != nil {
		return nil, err
	}
	nodes, err := place(options.Nodes, nil)
	if err = cmp.Or(err, checkHosts(options.Hosts)); err != nil {
		return nil, err
	}
	clusterID := rand.Text()
	security := config.Security{TLS: config.TLS{CA: authorityFile, Cert: certificateFile, Key: keyFile}, GossipKey: newKey()}
	tokens, err := settings.addTokens(
		config.Token{Name: "admin", Role: "admin", Secret: rand.Text()},
		config.Token{Name: "app", Role: "write", Secret: rand.Text()},
		config.Token{Name: "monitor", Role: "read", Secret: rand.Text()},
	)
	if err != nil {
		return nil, err
	}
	if options.Encrypt {
		security.EncryptionKey = newKey()
	}
	settings.retainPayments()
	cluster := map[string]string{"id": clusterID}
	if indexOf(settings.section("cluster"), "shards") < 0 {
		cluster["shards"] = "auto"
	}
	if err := cmp.Or(settings.merge("cluster", cluster), settings.merge("security", security), os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	signer, err := newAuthority(dir, "paygrid cluster "+clusterID)
	if err != nil {
		return nil, err
	}
	for _, token := range tokens {
		if err := writeEnvironment(dir, token, nodes[0].HTTPAddr); err != nil {
			return nil, err
		}
	}
	// Initial members that are all empty may bootstrap the cluster. A lone one may only be told to, once.
	if len(nodes) > 1 {
		for i := range nodes {
			nodes[i].Join, nodes[i].Expect = clusterAddresses(nodes), len(nodes)
		}
	}
	return writeNodes(dir, signer, settings, nodes, options.Hosts)
}

// Add writes the folders of further nodes, with the settings of the first that dir has.
func Add(dir string, added []Node, hosts []string) ([]string, error) {
	signer, paths, err := open(dir)
	if err != nil {
		return nil, err
	}
	var existing []config.Node
	for _, path := range paths {
		settings, err := readDocument(path)
		if err != nil {
			return nil, err
		}
		existing = append(existing, settings.node())
	}
	nodes, err := place(added, existing)
	settings, readErr := readDocument(paths[0])
	if err = cmp.Or(err, readErr, checkHosts(hosts)); err != nil {
		return nil, err
	}
	settings.drop("node", "expect", "zone", "advertise_addr")
	for i := range nodes {
		nodes[i].Join = clusterAddresses(existing)
	}
	return writeNodes(dir, signer, settings, nodes, hosts)
}

// Renew gives each node in dir a new key and certificate, for the hosts that it had and for these.
func Renew(dir string, hosts []string) ([]string, error) {
	signer, paths, err := open(dir)
	if err = cmp.Or(err, checkHosts(hosts)); err != nil {
		return nil, err
	}
	for i, path := range paths {
		folder := filepath.Dir(path)
		paths[i] = filepath.Join(folder, certificateFile)
		_, chain, err := readCertificates(paths[i]) // not its key, which an interrupted renewal may have replaced
		if err != nil {
			return nil, err
		}
		old := chain[0]
		all := slices.Concat(old.DNSNames, hosts)
		for _, ip := range old.IPAddresses {
			all = append(all, ip.String())
		}
		if err := signer.certify(folder, old.Subject.CommonName, distinct(all)); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// open returns the authority in dir, and its nodes' grid.yaml.
func open(dir string) (signer *authority, paths []string, err error) {
	if _, err := os.Stat(filepath.Join(dir, draftFolder, authorityKeyFile)); err == nil {
		return nil, nil, fmt.Errorf("a change of authority was interrupted: first run paygrid init %s --new-authority again", dir)
	}
	if signer, err = loadAuthority(dir); err != nil {
		return nil, nil, err
	}
	paths, err = nodeFiles(dir)
	return signer, paths, err
}

func nodeFiles(dir string) (paths []string, err error) {
	found, _ := fs.Glob(os.DirFS(dir), "*/"+configFile) // the pattern is sound
	for _, path := range found {
		paths = append(paths, filepath.Join(dir, path))
	}
	if len(paths) == 0 {
		return nil, errors.New(dir + " has no node's folder; copy one back from a node")
	}
	return paths, nil
}

func writeNodes(dir string, signer *authority, settings *document, nodes []config.Node, hosts []string) (paths []string, err error) {
	for _, n := range nodes {
		folder := filepath.Join(dir, n.Name)
		path := filepath.Join(folder, configFile)
		host, _, _ := net.SplitHostPort(n.ClusterAddr)
		if err := cmp.Or(settings.merge("node", n), os.Mkdir(folder, 0o700)); err != nil {
			return nil, err
		}
		all := append([]string{host, "localhost", "127.0.0.1", "::1"}, hosts...)
		if err := cmp.Or(signer.certify(folder, n.Name, distinct(all)), settings.write(path)); err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

// writeEnvironment writes what a shell needs for the command line to use a token.
func writeEnvironment(dir string, token config.Token, address string) error {
	authority, err := filepath.Abs(filepath.Join(dir, authorityFile))
	if err != nil {
		return err
	}
	quoted := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	return durable.ReplaceFile(filepath.Join(dir, token.Name+".env"), fmt.Appendf(nil,
		"export PAYGRID_SERVER=%s\nexport PAYGRID_CA=%s\nexport PAYGRID_TOKEN=%s\n", quoted("https://"+address), quoted(authority), quoted(token.Secret)))
}

func newKey() string {
	key := make([]byte, 32)
	_, _ = rand.Read(key) // never fails
	return base64.StdEncoding.EncodeToString(key)
}

func distinct(hosts []string) []string { return slices.Compact(slices.Sorted(slices.Values(hosts))) }

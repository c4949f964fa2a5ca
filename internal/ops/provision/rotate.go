package provision

import (
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// oldAuthorityKeyFile keeps the key of an authority that is trusted and no longer signs.
const oldAuthorityKeyFile = "old-ca-key.pem"

// NewAuthority is the first step of a change of authority: every ca.pem in dir gains a new one, which
// signs from now on. It does not need the old one's key. Renew is the second step.
func NewAuthority(dir string) ([]string, error) {
	bundle, trusted, err := readBundle(dir)
	if err != nil {
		return nil, err
	} else if len(trusted) > 1 {
		return nil, fmt.Errorf("%s has more than one authority, so a change is under way: finish it with --renew and then --drop-authority",
			filepath.Join(dir, authorityFile))
	}
	nodes, err := nodeFiles(dir)
	if err != nil {
		return nil, err
	}
	draft, err := os.MkdirTemp(dir, ".authority")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(draft)
	signer, err := newAuthority(draft, trusted[0].Subject.CommonName)
	if err != nil {
		return nil, err
	}
	paths, err := writeBundle(dir, nodes, slices.Concat(signer.bundle, bundle))
	if err != nil {
		return nil, err
	}
	key := filepath.Join(dir, authorityKeyFile)
	if err := os.Rename(key, filepath.Join(dir, oldAuthorityKeyFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return append(paths, key), os.Rename(filepath.Join(draft, authorityKeyFile), key)
}

// DropAuthority is the last step: every ca.pem in dir keeps only the authority that signs.
func DropAuthority(dir string) ([]string, error) {
	signer, nodes, err := open(dir)
	if err != nil {
		return nil, err
	}
	kept := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signer.certificate.Raw})
	if slices.Equal(kept, signer.bundle) {
		return nil, fmt.Errorf("%s has only one authority; a change begins with --new-authority", filepath.Join(dir, authorityFile))
	}
	for _, path := range nodes {
		folder := filepath.Dir(path)
		pair, err := tls.LoadX509KeyPair(filepath.Join(folder, certificateFile), filepath.Join(folder, keyFile))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", folder, err)
		} else if pair.Leaf.CheckSignatureFrom(signer.certificate) != nil {
			return nil, fmt.Errorf("the certificate in %s is still the old authority's: first run --renew, copy the files, and reload", folder)
		}
	}
	paths, err := writeBundle(dir, nodes, kept)
	if err != nil {
		return nil, err
	}
	return paths, os.RemoveAll(filepath.Join(dir, oldAuthorityKeyFile))
}

// writeBundle writes dir's own last, so that a step which fails before that can be run again.
func writeBundle(dir string, nodes []string, bundle []byte) (paths []string, err error) {
	for _, path := range nodes {
		paths = append(paths, filepath.Join(filepath.Dir(path), authorityFile))
	}
	paths = append(paths, filepath.Join(dir, authorityFile))
	for _, path := range paths {
		if err := writePrivate(path, bundle); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

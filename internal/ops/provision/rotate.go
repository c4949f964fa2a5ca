package provision

import (
	"cmp"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/paygrid/paygrid/internal/base/durable"
)

const (
	// oldAuthorityKeyFile keeps the key of an authority that is trusted and no longer signs.
	oldAuthorityKeyFile = "old-ca-key.pem"
	// draftFolder keeps a new authority until every ca.pem has it. Moving its key out ends the step.
	draftFolder = ".new-authority"
)

// NewAuthority is the first step of a change of authority: every ca.pem in dir gains a new one, which
// signs from now on. It does not need the old one's key. If it is interrupted, the next call goes on
// with the same authority. Renew is the second step.
func NewAuthority(dir string) ([]string, error) {
	bundle, trusted, err := readCertificates(filepath.Join(dir, authorityFile))
	nodes, nodesErr := nodeFiles(dir)
	if err = cmp.Or(err, nodesErr); err != nil {
		return nil, err
	}
	draft, key := filepath.Join(dir, draftFolder), filepath.Join(dir, authorityKeyFile)
	signer, err := loadAuthority(draft)
	if err != nil && len(trusted) > 1 {
		return nil, fmt.Errorf("%s has more than one authority, so a change is under way: copy it to the nodes, and finish with --renew and then --drop-authority",
			filepath.Join(dir, authorityFile))
	} else if err != nil {
		if err = durable.MakeDir(draft); err == nil {
			signer, err = newAuthority(draft, trusted[0].Subject.CommonName)
		}
		if err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(trusted, signer.certificate.Equal) {
		bundle = slices.Concat(signer.bundle, bundle)
	}
	paths, err := writeBundle(dir, nodes, bundle)
	if err != nil {
		return nil, err
	}
	if err := os.Rename(key, filepath.Join(dir, oldAuthorityKeyFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err := os.Rename(filepath.Join(draft, authorityKeyFile), key); err != nil {
		return nil, err
	}
	return append(paths, key), cmp.Or(durable.SyncPath(dir), os.RemoveAll(draft))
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
		if err := durable.ReplaceFile(path, bundle); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

package provision

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/paygrid/paygrid/internal/base/durable"
)

const (
	authorityYears = 20
	nodeYears      = 2
)

// An authority signs the certificates of one cluster's nodes, and so decides who may join it.
type authority struct {
	certificate *x509.Certificate
	key         crypto.PrivateKey
	bundle      []byte // in PEM, with any other authority that is trusted for now
}

func newAuthority(dir, name string) (*authority, error) {
	template := &x509.Certificate{
		// Clients find an authority by its subject, so one that follows another must differ in that.
		Subject: pkix.Name{CommonName: name, SerialNumber: rand.Text()[:8]}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}
	if err := issue(template, nil, authorityYears, filepath.Join(dir, authorityFile), filepath.Join(dir, authorityKeyFile)); err != nil {
		return nil, err
	}
	return loadAuthority(dir)
}

// loadAuthority returns the one in dir's bundle whose key is there.
func loadAuthority(dir string) (*authority, error) {
	bundle, trusted, err := readCertificates(filepath.Join(dir, authorityFile))
	if err != nil {
		return nil, err
	}
	key, err := os.ReadFile(filepath.Join(dir, authorityKeyFile))
	if err == nil {
		for _, certificate := range trusted {
			var pair tls.Certificate
			if pair, err = tls.X509KeyPair(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}), key); err == nil {
				return &authority{certificate, pair.PrivateKey, bundle}, nil
			}
		}
	}
	return nil, fmt.Errorf("%w; give the folder that paygrid init wrote, with its %s", err, authorityKeyFile)
}

func readCertificates(path string) (bundle []byte, trusted []*x509.Certificate, err error) {
	if bundle, err = os.ReadFile(path); err != nil {
		return nil, nil, fmt.Errorf("%w; give the folder that paygrid init wrote, with its %s", err, authorityKeyFile)
	}
	var all []byte
	for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, block.Bytes...)
	}
	if trusted, err = x509.ParseCertificates(all); err != nil || len(trusted) == 0 {
		return nil, nil, fmt.Errorf("%s must hold certificates in PEM, and nothing else; copy it back from a node", path)
	}
	return bundle, trusted, nil
}

// certify writes a new key and certificate into a node's folder. Clients may reach it at these hosts.
func (a *authority) certify(dir, name string, hosts []string) error {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return cmp.Or(
		issue(template, a, nodeYears, filepath.Join(dir, certificateFile), filepath.Join(dir, keyFile)),
		durable.ReplaceFile(filepath.Join(dir, authorityFile), a.bundle),
	)
}

// issue makes a key, and has its certificate signed by signer, or by itself if that is nil.
func issue(template *x509.Certificate, signer *authority, years int, certificatePath, keyPath string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	signer = cmp.Or(signer, &authority{certificate: template, key: key})
	// A node whose clock is behind must still be able to join, and be told so.
	template.NotBefore, template.NotAfter = time.Now().Add(-24*time.Hour), time.Now().AddDate(years, 0, 0)
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.certificate, key.Public(), signer.key)
	if err != nil {
		return err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return cmp.Or(writePEM(keyPath, "PRIVATE KEY", encodedKey), writePEM(certificatePath, "CERTIFICATE", certificate))
}

func writePEM(path, kind string, data []byte) error {
	return durable.ReplaceFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}))
}

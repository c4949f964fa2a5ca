package mux

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"io"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestAChangeOfAuthorityFailsNoCallAndLeavesNoOldConnection(t *testing.T) {
	n := &network{T: t}
	old, next := n.selfSigned(), n.selfSigned()
	trusting := func(own *tls.Config, authorities ...*tls.Config) *tls.Config {
		config := &tls.Config{Certificates: own.Certificates, RootCAs: x509.NewCertPool()}
		for _, authority := range authorities {
			config.RootCAs.AddCert(must.Get(x509.ParseCertificate(authority.Certificates[0].Certificate[0])))
		}
		return config
	}
	with := func(o *Options) { o.TLS = old }
	a, b, left := n.listen("a", with), n.listen("b", with), n.listen("left", with)
	began, release := make(chan struct{}), make(chan struct{})
	b.Handle(2, func(context.Context, string, []byte) ([]byte, error) { close(began); <-release; return nil, nil })
	n.reaches(left, "a")
	stream := must.Get(left.DialStream(t.Context(), "a", 1))
	defer stream.Close()

	var callers sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer callers.Wait()
	defer stop()
	for from, to := range map[*Mux]string{a: "b", b: "a"} {
		callers.Go(func() {
			for ctx.Err() == nil {
				if _, err := from.Call(context.Background(), to, 1, nil); err != nil {
					t.Errorf("a call to %s: %v", to, err)
					return
				}
			}
		})
	}
	slow := make(chan error, 1)
	a.Go("b", 2, nil, func(_ []byte, err error) { slow <- err })
	<-began
	for _, step := range []*tls.Config{trusting(old, old, next), trusting(next, old, next)} {
		a.SetTLS(t.Context(), step)
		b.SetTLS(t.Context(), step)
	}
	close(release)
	must.OK(t, <-slow)

	// The two stop using what rests on the old certificates by themselves, so the last step needs no grace.
	waiting, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	poll(waiting, func() bool {
		renewed := true
		b.sessions.Range(func(s, _ any) bool {
			renewed = VerifyChain(s.(*session).peer, next.RootCAs, x509.ExtKeyUsageAny, time.Now()) == nil
			return renewed
		})
		return renewed
	})
	must.OK(t, waiting.Err())
	cancel()
	a.SetTLS(waiting, next)
	b.SetTLS(waiting, next)

	must.OK(t, stream.SetDeadline(time.Now().Add(30*time.Second)))
	if _, err := io.ReadAll(stream); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("a stream of the old authority's lives on")
	}
	if _, err := left.Call(t.Context(), "a", 1, nil); err == nil {
		t.Error("a node with the old certificate is still answered")
	}
}

func TestAnAuthorityThatIsIssuedAgainVouchesForOlderConnections(t *testing.T) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must.OK(t, err)
	now := time.Now()
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "ca"}, IsCA: true, BasicConstraintsValid: true, NotBefore: now.Add(-time.Minute), NotAfter: now.Add(time.Hour),
	}
	issue := func(template *x509.Certificate) *x509.Certificate {
		return must.Get(x509.ParseCertificate(must.Get(x509.CreateCertificate(rand.Reader, template, authority, public, private))))
	}
	roots := x509.NewCertPool()
	roots.AddCert(issue(authority))
	m := &Mux{}
	m.tls.Store(newTLSConfigs(&tls.Config{RootCAs: roots}))
	peer := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "node"}, NotAfter: now.Add(time.Hour)})
	if s := (&session{mux: m, peer: []*x509.Certificate{peer}, began: now.Add(-time.Hour)}); !s.trusted() {
		t.Error("the connection would be cut")
	}
}

package cardpay

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/httpjson"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/iso"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
)

// newAdapter builds the adapter for an acquirer's protocol. It opens no connection.
func (s *settings) newAdapter(a acquirerSettings, environment acquirer.Environment) (acquirer.Adapter, error) {
	environment.Name, environment.Address, environment.Timeout, environment.Options = a.Name, a.Address, a.Timeout, a.Options
	if factory := s.protocols[a.Protocol]; factory != nil {
		if a.TLS != nil {
			return nil, errors.New("tls applies only to the built-in protocols; give this one its settings under options")
		}
		return factory(environment)
	}
	security, err := a.TLS.load()
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	switch a.Protocol {
	case "iso8583":
		if _, _, err := net.SplitHostPort(a.Address); err != nil {
			return nil, fmt.Errorf("address is %q; give the host and port, as in 127.0.0.1:8583", a.Address)
		}
		dial := new(net.Dialer).DialContext
		if security != nil {
			dial = (&tls.Dialer{Config: security}).DialContext
		}
		return iso.NewClient(environment, a.ISO, func(ctx context.Context) (net.Conn, error) { return dial(ctx, "tcp", a.Address) }, a.Unchecked...)
	case "http":
		return httpjson.NewClient(environment, a.Headers, security, a.Unchecked...)
	case "simulated":
		return newSimulated(environment, a)
	default:
		return nil, fmt.Errorf("protocol is %q; use iso8583, http or simulated", a.Protocol)
	}
}

type tlsSettings struct {
	// A PEM file with the authorities to trust. Default: The system's.
	CA string `yaml:"ca"`
	// A PEM file with the client's certificate.
	Cert string `yaml:"cert"`
	// A PEM file with its private key.
	Key string `yaml:"key"`
	// The name that the server's certificate must have. Default: The host in `address`.
	ServerName string `yaml:"server_name"`
}

func (t *tlsSettings) load() (*tls.Config, error) {
	if t == nil {
		return nil, nil
	}
	security := &tls.Config{ServerName: t.ServerName, MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		certificates, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, err
		}
		if security.RootCAs = x509.NewCertPool(); !security.RootCAs.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.CA)
		}
	}
	if t.Cert != "" || t.Key != "" {
		certificate, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		if err != nil {
			return nil, err
		}
		security.Certificates = []tls.Certificate{certificate}
	}
	return security, nil
}

// digest tells whether the files have been rewritten, as when a certificate is renewed.
func (t *tlsSettings) digest() (sum [sha256.Size]byte, _ error) {
	if t == nil {
		return sum, nil
	}
	for _, path := range []string{t.CA, t.Cert, t.Key} {
		if path == "" {
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return sum, fmt.Errorf("tls: %w", err)
		}
		sum = sha256.Sum256(append(content, sum[:]...))
	}
	return sum, nil
}

// A simulation is how a simulated acquirer misbehaves.
type simulation struct {
	// The time before each answer.
	Delay time.Duration `yaml:"delay"`
	// The share of authorizations to decline, from 0 to 1.
	Decline float64 `yaml:"decline"`
	// The share of answers to lose, from 0 to 1.
	Drop float64 `yaml:"drop"`
}

func (s simulation) options(keep int) (simulator.Options, error) {
	if s.Delay < 0 || s.Decline < 0 || s.Decline > 1 || s.Drop < 0 || s.Drop > 1 {
		return simulator.Options{}, errors.New("decline and drop are shares from 0 to 1, and delay cannot be negative")
	}
	return simulator.Options{Delay: s.Delay, Decline: s.Decline, Drop: s.Drop, Seed: rand.Uint64(), Keep: keep}, nil
}

// simulated is the real ISO 8583 client, with the simulator at the other end of a pipe.
type simulated struct {
	*iso.Client
	links sync.WaitGroup
}

func newSimulated(environment acquirer.Environment, a acquirerSettings) (acquirer.Adapter, error) {
	options, err := a.Simulate.options(10_000)
	if err != nil {
		return nil, fmt.Errorf("simulate: %w", err)
	}
	codec, err := iso.NewCodec(a.ISO.Format)
	if err != nil {
		return nil, err
	}
	options.AcknowledgeUnknown = true
	bank, s := simulator.New(options), new(simulated)
	s.Client, err = iso.NewClient(environment, a.ISO, func(ctx context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		s.links.Go(func() { bank.ServeLink(context.WithoutCancel(ctx), far, codec) }) // ends when near closes
		return near, nil
	}, a.Unchecked...)
	return s, err
}

func (s *simulated) Run(ctx context.Context) {
	s.Client.Run(ctx)
	s.links.Wait()
}

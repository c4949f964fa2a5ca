package qrpay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/time/rate"

	"github.com/paygrid/paygrid/plugin"
)

const (
	maxToken     = 16 << 10
	maxCustomer  = 255
	clockLeeway  = 30 * time.Second
	fetchTimeout = 5 * time.Second
	// A token with an unknown key fetches the keys again, at most this often.
	refetchEvery = 10 * time.Second
)

// signingMethods leaves out those with a shared secret, which a published key set cannot keep.
var signingMethods = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// A keyring has the keys that sign customers' tokens, and keeps them fresh once it is open.
type keyring struct {
	open      func() (keyfunc.Keyfunc, error)
	source    *keySource
	logger    *slog.Logger
	noKeysLog rate.Sometimes
	close     func()
}

// newKeyring fetches nothing yet. Opening it succeeds also while the keys cannot be fetched, so that the
// identity provider's outage does not keep the node's other work from starting.
func newKeyring(host plugin.Host, tokens tokenSettings) *keyring {
	ctx, cancel := context.WithCancel(context.Background())
	source := &keySource{Transport: http.DefaultTransport.(*http.Transport).Clone()}
	client := &http.Client{
		Transport: source,
		// A redirect could lead away from https.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	warn := func(_ context.Context, err error) {
		source.failing.Store(true)
		host.Logger().Warn("the keys for customers' tokens could not be fetched, and the last ones stay; check tokens.jwks_url", "cause", err)
	}
	open := sync.OnceValues(func() (keyfunc.Keyfunc, error) {
		keys, err := keyfunc.NewDefaultOverrideCtx(ctx, []string{tokens.JWKSURL}, keyfunc.Override{
			Client: client, HTTPTimeout: fetchTimeout, RefreshInterval: tokens.Refresh,
			RefreshUnknownKID: rate.NewLimiter(rate.Every(refetchEvery), 1), RateLimitWaitMax: fetchTimeout,
			RefreshErrorHandlerFunc: func(string) func(context.Context, error) { return warn },
		})
		if err != nil {
			return nil, fmt.Errorf("tokens.jwks_url: %w", err)
		}
		return keys, nil
	})
	return &keyring{open, source, host.Logger(), rate.Sometimes{Interval: time.Minute}, func() {
		cancel()
		client.CloseIdleConnections()
	}}
}

// isEmpty opens the keyring, and reports whether it has no key.
func (k *keyring) isEmpty(ctx context.Context) bool {
	keys, err := k.open()
	if err != nil {
		return true
	}
	known, _ := keys.Storage().KeyReadAll(ctx) // they are in memory
	return len(known) == 0
}

func newParser(host plugin.Host, tokens tokenSettings) *jwt.Parser {
	return jwt.NewParser(
		jwt.WithValidMethods(signingMethods), jwt.WithIssuer(tokens.Issuer), jwt.WithAudience(tokens.Audience),
		jwt.WithExpirationRequired(), jwt.WithTimeFunc(host.Now), jwt.WithLeeway(clockLeeway),
	)
}

// customerOf tells who calls: the subject of a request's token.
func (s *setup) customerOf(r *http.Request) (string, error) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", errBadToken
	} else if len(token) > maxToken {
		return "", errBadToken.With("the token is longer than the limit of 16 KiB")
	}
	keys, err := s.keys.open()
	if err != nil {
		return "", errNoKeys
	}
	var claims jwt.RegisteredClaims
	_, err = s.parser.ParseWithClaims(strings.TrimSpace(token), &claims, keys.KeyfuncCtx(r.Context()))
	switch {
	case errors.Is(err, jwt.ErrTokenUnverifiable):
		// An app signs its user out on a 401, which is wrong when the fault is ours.
		if s.keys.isEmpty(r.Context()) {
			s.keys.noKeysLog.Do(func() {
				s.keys.logger.Error("there is no key for customers' tokens, so nobody can pay; check what tokens.jwks_url serves")
			})
			return "", errNoKeys
		} else if s.keys.source.failing.Load() { // the issuer may have a new key
			return "", errNoKeys
		}
		return "", errBadToken.With("the token is not signed with a known key")
	case err != nil:
		return "", errBadToken.With("%v", err)
	case claims.Subject == "" || len(claims.Subject) > maxCustomer:
		return "", errBadToken.With("the token must name the customer in sub, with at most %d bytes", maxCustomer)
	}
	return claims.Subject, nil
}

package qrpay

import (
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugins/qrpay/emv"
)

// settings are plugins.qrpay in grid.yaml.
type settings struct {
	// The service that debits. See docs/qr-payments.md#the-payment-service.
	Wallet walletSettings `yaml:"wallet" config:"required"`
	// How customers' tokens are checked.
	Tokens tokenSettings `yaml:"tokens" config:"required"`
	// The queues for notices. A change needs a restart. See docs/qr-payments.md#notices.
	Notices noticeSettings `yaml:"notices"`
	// The name in issued codes, such as `com.example.pay`. A change voids those that are printed, and needs a restart.
	Scheme string `yaml:"scheme"`
	// From the scan to the payment.
	SessionTTL time.Duration `yaml:"session_ttl"`
	// When a payment with an unknown outcome and no retry is cancelled.
	RepairAfter time.Duration `yaml:"repair_after"`
	// How long a debit that never arrived is still looked for.
	RepairHorizon time.Duration `yaml:"repair_horizon"`
	// How long a finished payment and its key are kept, on disk; at least `24h`.
	Retention time.Duration `yaml:"retention"`
	// Which of `key` and `merchant` may read as a card number. Set it if idempotency keys or merchant IDs are long numbers.
	// See docs/security.md#card-numbers.
	AllowCardLike []string `yaml:"allow_card_like"`
}

type walletSettings struct {
	// The service's root.
	URL string `yaml:"url" config:"required"`
	// For one attempt to pay.
	Timeout time.Duration `yaml:"timeout"`
	// Sent with each call, as in `{Authorization: "Bearer ${WALLET_TOKEN}"}`.
	Headers map[string]string `yaml:"headers"`
}

type tokenSettings struct {
	// The keys that sign customers' tokens: https, or http on loopback. Redirects are not followed.
	JWKSURL string `yaml:"jwks_url" config:"required"`
	// What a token's `iss` must be.
	Issuer string `yaml:"issuer" config:"required"`
	// What a token's `aud` must be.
	Audience string `yaml:"audience" config:"required"`
	// How often the keys are fetched. An unknown key also fetches them, at most every 10 s.
	Refresh time.Duration `yaml:"refresh"`
}

// noticeSettings name queues. They are not declared here, so that grid.yaml says who serves them.
type noticeSettings struct {
	// For shops.
	Shop string `yaml:"shop"`
	// For customers.
	Customer string `yaml:"customer"`
}

func defaultSettings() settings {
	return settings{
		Wallet:        walletSettings{Timeout: 10 * time.Second},
		Tokens:        tokenSettings{Refresh: 5 * time.Minute},
		Notices:       noticeSettings{Shop: "qr-shop-notices", Customer: "qr-customer-notices"},
		Scheme:        "paygrid",
		SessionTTL:    5 * time.Minute,
		RepairAfter:   time.Minute,
		RepairHorizon: 10 * time.Minute,
		Retention:     48 * time.Hour,
	}
}

var ownHeaders = []string{"Content-Length", "Host", "Idempotency-Key", "Transfer-Encoding"}

var schemeName = regexp.MustCompile(`^[A-Za-z0-9.-]{1,32}$`)

func (s *settings) Validate() error {
	service, keys := webAddress(s.Wallet.URL), webAddress(s.Tokens.JWKSURL)
	switch {
	case service == nil || service.RawQuery != "":
		return config.Invalid("wallet.url", "must be an http or https address with no query, such as http://127.0.0.1:8590")
	case s.Wallet.Timeout <= 0:
		return config.Invalid("wallet.timeout", "must be positive")
	case keys == nil || keys.Scheme != "https" && !isLoopback(keys.Hostname()):
		return config.Invalid("tokens.jwks_url", "must be an https address, or http on loopback: whoever can change these keys can pay as any customer")
	case s.Tokens.Issuer == "" || s.Tokens.Audience == "":
		return config.Invalid("tokens", "issuer and audience must not be empty")
	case s.Tokens.Refresh <= 0:
		return config.Invalid("tokens.refresh", "must be positive")
	case !schemeName.MatchString(s.Scheme) || strings.EqualFold(s.Scheme, emv.JPQR):
		return config.Invalid("scheme", "must be a name of your own such as com.example.pay, of at most 32 characters; JPQR is set per merchant")
	case s.SessionTTL <= 0:
		return config.Invalid("session_ttl", "must be positive")
	case s.RepairAfter <= s.Wallet.Timeout:
		return config.Invalid("repair_after", "must be longer than wallet.timeout, which is %v", s.Wallet.Timeout)
	case s.RepairHorizon <= 0:
		return config.Invalid("repair_horizon", "must be positive")
	case s.Retention < 24*time.Hour:
		return config.Invalid("retention", "must be at least 24h, since idempotency keys are kept as long")
	}
	if err := config.CheckName(s.Notices.Shop); err != nil {
		return config.Invalid("notices.shop", "%v", err)
	}
	if err := config.CheckName(s.Notices.Customer); err != nil {
		return config.Invalid("notices.customer", "%v", err)
	}
	for i, field := range s.AllowCardLike {
		if s.AllowCardLike[i] = strings.ToLower(field); !slices.Contains([]string{"key", "merchant"}, s.AllowCardLike[i]) {
			return config.Invalid("allow_card_like", "%q is neither key nor merchant", field)
		}
	}
	for name, value := range s.Wallet.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return config.Invalid("wallet.headers", "%q or its value cannot stand in an HTTP header", name)
		} else if slices.Contains(ownHeaders, http.CanonicalHeaderKey(name)) {
			return config.Invalid("wallet.headers", "%s is set for each call, so this value would not be sent; leave it out", name)
		}
	}
	return nil
}

// webAddress returns nil for what is not an http or https address.
func webAddress(text string) *url.URL {
	address, err := url.Parse(text)
	if err != nil || address.Hostname() == "" || address.Fragment != "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil
	}
	return address
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && address.IsLoopback()
}

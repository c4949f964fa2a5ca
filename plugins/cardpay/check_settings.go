package cardpay

import (
	"net/url"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/internal/base/signature"
)

const defaultCheckTimeout, longestCheckTimeout = time.Second, time.Minute

// checkSettings are the section check. Timeout and OnError hold for the checks in Go too.
type checkSettings struct {
	// The address. A failed call is not repeated, and a redirect is not followed.
	Webhook string `yaml:"webhook"`
	// Signs each call, as for a listener. See docs/listeners.md#webhooks.
	Secret string `yaml:"secret"`
	// Of one call, up to `1m`. Default: `1s`.
	Timeout time.Duration `yaml:"timeout"`
	// `decline` or `allow`: what follows a timeout, another status than expected, or an answer that has no `allow` or is
	// over 64 KiB. The payment's reason is `the check failed`, and the node's log has the cause. Default: `decline`.
	OnError string `yaml:"on_error" config:"lower"`
}

func (c *checkSettings) validate(inGo bool) error {
	if c == nil {
		return nil
	}
	address, badAddress := url.Parse(c.Webhook)
	_, badSecret := signature.Sign(c.Secret, "", "", nil)
	switch {
	case c.Webhook == "" && !inGo:
		return config.Invalid("check", "needs a webhook, or a program that gives cardpay.WithCheck")
	case c.Webhook != "" && (badAddress != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https"):
		return config.Invalid("check.webhook", "expected an http:// or https:// address")
	case c.Secret != "" && c.Webhook == "":
		return config.Invalid("check.secret", "needs a webhook, whose calls it signs")
	case badSecret != nil:
		return config.Invalid("check.secret", "%v", badSecret)
	case c.Timeout < 0 || c.Timeout > longestCheckTimeout:
		return config.Invalid("check.timeout", "must be positive, and at most 1m")
	case c.OnError != "" && c.OnError != "decline" && c.OnError != "allow":
		return config.Invalid("check.on_error", "must be decline or allow")
	}
	return nil
}

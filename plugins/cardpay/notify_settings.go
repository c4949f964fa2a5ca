package cardpay

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/paygrid/paygrid/config"
)

// A merchantEndpoint is one entry of notify.
type merchantEndpoint struct {
	// Whose payments' events go here.
	Merchant string `yaml:"merchant" config:"required"`
	// The URL to post to.
	Webhook string `yaml:"webhook" config:"required"`
	// Signs each call.
	Secret string `yaml:"secret" config:"required"`
}

// notifyDelivery holds for all merchants. A zero field takes its default.
type notifyDelivery struct {
	// Of one call. Default: `10s`.
	Timeout time.Duration `yaml:"timeout"`
	// The longest wait for a retry or a probe. The first is 200 ms. Default: `30s`.
	MaxBackoff time.Duration `yaml:"max_backoff"`
	// The most calls at once to one merchant, from each node. Default: `32`.
	Concurrency int `yaml:"concurrency"`
	// One merchant's waiting events. Each shard has an equal part of it. Default: `100000`.
	MaxPending int `yaml:"max_pending"`
	// What the merchants share on each node, beyond one call for each. Default: `1024`.
	TotalConcurrency int `yaml:"total_concurrency"`
	// All waiting events. Past it, a merchant is refused at a hundredth of `max_pending`. Default: `500000`.
	TotalMaxPending int `yaml:"total_max_pending"`
}

// definition sets no attempts: a dead letter would let the later events of its payment overtake it.
func (d notifyDelivery) definition() config.Queue {
	return config.Queue{
		Delivery: config.Delivery{
			Timeout: cmp.Or(d.Timeout, 10*time.Second), Retry: config.Retry{MaxBackoff: d.MaxBackoff},
			Concurrency: cmp.Or(d.TotalConcurrency, 1024), MaxPending: cmp.Or(d.TotalMaxPending, 500_000),
		},
		Groups: config.Groups{Concurrency: cmp.Or(d.Concurrency, 32), MaxPending: cmp.Or(d.MaxPending, 100_000)},
	}
}

func (s *settings) validateNotify() error {
	switch d := s.NotifyDelivery; {
	case len(s.Notify) == 0 && d != notifyDelivery{}:
		return config.Invalid("notify_delivery", "has no effect without notify; remove it")
	case min(d.Timeout, d.MaxBackoff) < 0 || max(d.Timeout, d.MaxBackoff) > 24*time.Hour:
		return config.Invalid("notify_delivery", "timeout and max_backoff must be positive, and at most 24h")
	case min(d.Concurrency, d.MaxPending, d.TotalConcurrency, d.TotalMaxPending) < 0:
		return config.Invalid("notify_delivery", "takes no negative number")
	}
	seen := make(map[string]bool, len(s.Notify))
	for i, e := range s.Notify {
		switch path := fmt.Sprint("notify.", i); {
		case !isText(e.Merchant, 1, 64):
			return config.Invalid(path+".merchant", "must be 1 to 64 printable ASCII characters, with no space at either end")
		case seen[e.Merchant]:
			return config.Invalid(path+".merchant", "%q is given twice; a merchant has one webhook", e.Merchant)
		case e.Webhook == "":
			return config.Invalid(path+".webhook", "must not be empty")
		case strings.TrimSpace(strings.TrimPrefix(e.Secret, "whsec_")) == "":
			return config.Invalid(path+".secret", "must not be empty; make one with `echo whsec_$(openssl rand -base64 32)`")
		default:
			if key, problem := e.checkAsWebhook(); key != "" {
				return config.Invalid(path+"."+key, "%s", problem)
			}
		}
		seen[e.Merchant] = true
	}
	return nil
}

// checkAsWebhook applies the rules of any other webhook, and returns the key that breaks one.
func (e merchantEndpoint) checkAsWebhook() (key, problem string) {
	queue := config.Queue{Delivery: config.Delivery{Webhook: e.Webhook, Secret: e.Secret}}
	if err := (&config.Definitions{Queues: map[string]config.Queue{"q": queue}}).Validate(); err != nil {
		key, problem, _ = strings.Cut(strings.TrimPrefix(err.Error(), "queues.q."), ": ")
	}
	return key, problem
}

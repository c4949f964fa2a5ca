package push

import (
	"cmp"
	"os"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugins/push/internal/fcm"
)

// settings are plugins.push in grid.yaml.
type settings struct {
	// A service account's JSON key, which also names the project. No other credentials are looked for. A reload reads it
	// again.
	CredentialsFile string `yaml:"credentials_file" config:"required"`
	// FCM's URL. Plain `http` only on loopback.
	Endpoint string `yaml:"endpoint"`
	// Requests at once in the whole cluster.
	Concurrency int `yaml:"concurrency"`
	// Requests a second in the whole cluster. Default: No limit.
	Rate float64 `yaml:"rate"`
	// Of one request.
	Timeout time.Duration `yaml:"timeout"`
	// Google asks for at least 10 s before a retry, so set a lower `backoff` only for the simulator. Default: `{attempts: 4,
	// backoff: 10s, max_backoff: 1m}`.
	Retry config.Retry `yaml:"retry"`
	// Waiting notifications of all campaigns. Past it, an upload stops with 507.
	MaxPending int `yaml:"max_pending"`
	// How long a campaign's counts and failures are kept, from its upload.
	Retention time.Duration `yaml:"retention"`

	account *fcm.Account
}

func defaultSettings() settings {
	return settings{
		Endpoint: "https://fcm.googleapis.com", Concurrency: 80, Timeout: 10 * time.Second,
		Retry:      config.Retry{Attempts: 4},
		MaxPending: 5_000_000, Retention: 7 * 24 * time.Hour,
	}
}

// Validate also reads the credentials.
func (s *settings) Validate() error {
	switch {
	case s.Concurrency < 1:
		return config.Invalid("concurrency", "must be at least 1")
	case s.Timeout <= 0:
		return config.Invalid("timeout", "must be positive")
	case s.Retry.Attempts < 1:
		return config.Invalid("retry.attempts", "must be at least 1; it counts the first")
	case s.Retention <= 0:
		return config.Invalid("retention", "must be positive")
	}
	if err := fcm.CheckURL(s.Endpoint); err != nil {
		return config.Invalid("endpoint", "%v", err)
	}
	if err := (&config.Definitions{Queues: map[string]config.Queue{queueName: s.queue()}}).Validate(); err != nil {
		return err
	}
	data, err := os.ReadFile(s.CredentialsFile)
	if err == nil {
		s.account, err = fcm.ParseAccount(data)
	}
	if err != nil {
		return config.Invalid("credentials_file", "%v", err)
	}
	return nil
}

func (s *settings) newClient(timeout time.Duration, now func() time.Time) *fcm.Client {
	return fcm.NewClient(s.account, s.Endpoint, s.Concurrency, timeout, now)
}

// retry fills in the waits that are not set, so that they fit one that is.
func (s *settings) retry() config.Retry {
	longest := cmp.Or(s.Retry.MaxBackoff, max(s.Retry.Backoff, time.Minute))
	return config.Retry{Attempts: s.Retry.Attempts, Backoff: cmp.Or(s.Retry.Backoff, min(minWait, longest)), MaxBackoff: longest}
}

// queue sets no cap on attempts: the sender keeps that itself, so that the last one is counted as a
// failure of its campaign instead of becoming a dead letter.
func (s *settings) queue() config.Queue {
	return config.Queue{Rate: s.Rate, Delivery: config.Delivery{
		Handler: queueName, Concurrency: s.Concurrency, MaxPending: s.MaxPending,
		Retry: config.Retry{Backoff: s.retry().Backoff, MaxBackoff: s.retry().MaxBackoff},
	}}
}

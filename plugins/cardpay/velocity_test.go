package cardpay

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

// otherCard returns a card of the acquirer "main" that differs for each n.
func otherCard(n int) string {
	for digit := 0; ; digit++ {
		if number := fmt.Sprintf("4000%011d%d", n, digit); hasCheckDigit(number) {
			return number
		}
	}
}

func (s *site) velocityCounts(t *testing.T) int {
	t.Helper()
	count, err := s.service().screen.counts.Count(t.Context())
	equal(t, "error", err, nil)
	return count
}

func TestVelocityIsExactAcrossNodesAndSlides(t *testing.T) {
	t.Parallel()
	s := start(t, `velocity: [{by: card, within: 2h, max_count: 5}, {by: merchant, within: 24h, max_amount: 1000, currency: JPY}]`,
		func(options *gridtest.Options) { options.Config += "\ncluster: {shards: 3}" })
	// burst makes payments of 100 at once, and returns those that passed.
	burst := func(count int, cardAndMerchant func(i int) (string, string)) (passed []*order) {
		orders := make([]*order, count)
		for i := range orders {
			card, merchant := cardAndMerchant(i)
			orders[i] = s.order(t, card)
			orders[i].Merchant, orders[i].Amount = merchant, 100
		}
		for i, r := range together(count, func(i int) reply { return orders[i].authorize() }) {
			if r.code == 201 {
				passed = append(passed, orders[i])
			} else {
				r.is(t, 429, `"code":"velocity"`)
			}
		}
		return passed
	}
	oneCard := func(i int) (string, string) { return visa, fmt.Sprint("M", i) }
	first := burst(2, oneCard)[0]
	s.Advance(time.Hour)
	equal(t, "payments of one card", len(burst(24, oneCard)), 3)
	equal(t, "a repeat at the limit", first.authorize().ID, first.ID)
	equal(t, "payments of one merchant", len(burst(24, func(i int) (string, string) { return otherCard(i), "}big {1}" })), 10)
	equal(t, "authorizations", len(s.main.Received("010")), 15)
	equal(t, "counts", s.velocityCounts(t), 2*15)

	dollars := s.order(t, otherCard(0))
	dollars.Merchant, dollars.Currency = "}big {1}", "USD"
	dollars.authorized()
	s.Advance(time.Hour)
	equal(t, "payments once the first two have left the window", len(burst(6, oneCard)), 2)
	equal(t, "card data in the counts", len(secretsIn(s.call("GET", s.url(0)+"/v1/maps/"+mapPrefix+"velocity"+"/entries", nil).is(t, 200, "card-2h").body)), 0)

	storm, before := s.order(t, otherCard(99)), s.velocityCounts(t)
	storm.Amount, storm.Merchant = 1000, "storm"
	replies := together(12, func(int) reply { return storm.authorize() })
	equal(t, "a repeat was refused", slices.ContainsFunc(replies, func(r reply) bool { return r.code != 201 && r.code != 409 }), false)
	storm.authorized()
	equal(t, "the storm's counts", s.velocityCounts(t), before+2)
}

func TestOnlyWhatWasSentStaysCounted(t *testing.T) {
	t.Parallel()
	s := start(t, `limits: {system: {max: 9, overrides: {closed: 0}}},
		velocity: [{by: card, within: 1h, max_count: 2}, {by: merchant, within: 1h, max_amount: 9000, currency: JPY}]`, oneNode)
	s.order(t, visa).on("010", testhost.Answering("05")).authorize().is(t, 402, declined) // 1,000
	cancelled := s.order(t, visa).authorized()                                            // 2,000
	cancelled.cancel()
	cancelled.becomes(reversed)
	s.order(t, visa).authorize().is(t, 429, "card-1h-count")

	o := s.order(t, otherCard(1))
	o.System = "closed"
	o.authorize().is(t, 429, `"code":"limit"`)
	o.System, o.Amount = "shop", 7001
	o.authorize().is(t, 429, "merchant-1h-JPY-amount")
	equal(t, "counts", s.velocityCounts(t), 4)
	o.Amount = 7000
	o.authorized()

	o = s.order(t, otherCard(1))
	o.authorize().is(t, 429, "velocity")
	s.call("PUT", s.url(0)+"/v1/limits/cardpay.velocity/merchant-1h-JPY-amount?value=M1", `{"max":99000}`).is(t, 204, "")
	o.authorized()
}

func TestAPaymentThatNeverLeftIsNotCounted(t *testing.T) {
	t.Parallel()
	s, adapter := new(site), &stuckAdapter{free: make(chan struct{})}
	close(adapter.free)
	s.start(t, "acquirers: [{name: main, protocol: stuck, timeout: 5m}], velocity: [{by: system, within: 1h, max_count: 1}]", func(options *gridtest.Options) {
		options.Nodes, options.Plugins = 1, func() []plugin.Plugin {
			return []plugin.Plugin{New(WithProtocol("stuck", func(acquirer.Environment) (acquirer.Adapter, error) { return adapter, nil }))}
		}
	})
	for range 2 {
		s.call("POST", s.url(0)+paymentsPath, s.order(t, visa).request).is(t, 503, "unavailable")
	}
}

func TestBeforeFormat2ACheckWorksAndVelocityIsRefusedByName(t *testing.T) {
	t.Parallel()
	refuse := withCheck(func(context.Context, CheckRequest) (CheckAnswer, error) { return CheckAnswer{Reason: "no"}, nil })
	s := start(t, "check: {timeout: 1m}", oneNode, refuse, func(options *gridtest.Options) { options.Format = 1 })
	s.order(t, visa).isRefused("no")
	rules := velocityRules{{By: "card", Within: time.Hour, MaxCount: new(1)}}
	equal(t, "refused by name", strings.Contains(fmt.Sprint(s.service().declareVelocity(t.Context(), rules)), "velocity needs cluster format 2"), true)
}

func TestTheCountsOfARequestThatDiedAreTakenBack(t *testing.T) {
	t.Parallel()
	s := start(t, `velocity: [{by: card, within: 24h, max_count: 1}]`, oneNode)
	o, service := s.order(t, visa), s.service()
	dead := &attempt{service: service, request: &o.request, settings: service.setup(), route: service.setup().routes["main"], authorization: o.authorization()}
	txn, err := dead.begin(t.Context())
	equal(t, "error", err, nil)
	o.authorize().is(t, 409, "in_flight")
	s.order(t, visa).authorize().is(t, 429, "velocity")

	s.Advance(mainTimeout + grace)
	gridtest.Eventually(t, "the count to go", func() bool { return s.velocityCounts(t) == 0 })
	equal(t, "its creation, should it wake", dead.create(t.Context(), txn), errInFlight)
	o.authorized()
}

func TestFingerprintsAndCountsOutlastARotationAndARestore(t *testing.T) {
	t.Parallel()
	const rule = "KEYS, velocity: [{by: card, within: 24h, max_count: 1}]"
	keys := "card_key: " + oldKey
	s := start(t, rule, oneNode, withKeys(t, &keys))
	restart := func(with string) {
		keys = with
		s.Restart(s.Nodes()...)
		s.awaitReady(t)
	}
	fingerprint := func(s *site) string {
		text, err := s.service().cardFingerprint(context.Background(), visa)
		equal(t, "error", err, nil)
		return text
	}
	s.order(t, visa).confirmed()
	first := fingerprint(s)
	restart("card_key: " + newKey + ", other_card_keys: " + oldKey)
	s.Advance(2 * time.Minute)
	s.run(t, "reseal", true, "resealed 1")
	restart("card_key: " + newKey)
	s.order(t, visa).authorize().is(t, 429, "velocity")

	other := start(t, rule, oneNode, withKeys(t, &keys))
	equal(t, "another cluster has the same fingerprint", fingerprint(other) == first, false)
	other.call("POST", other.url(0)+"/v1/cluster/restore", s.call("POST", s.url(0)+"/v1/cluster/backup", nil).body).is(t, 200, "")
	equal(t, "the fingerprint after a restore", fingerprint(other), first)

	equal(t, "error", s.service().screen.secrets.Put(t.Context(), secretEntry, sealedSecret{KeyID: "gone"}), nil)
	restart(keys)
	s.order(t, visa).authorized()
}

func TestBadRiskSettingsAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"velocity: [{by: email, within: 1h, max_count: 1}]":                "velocity.0.by: must be card",
		"velocity: [{by: card, max_count: 1}]":                             "within is missing",
		"velocity: [{by: card, within: 0s, max_count: 1}]":                 "within: must be from",
		"velocity: [{by: card, within: 1h}]":                               "needs max_count or max_amount",
		"velocity: [{by: card, within: 1h, max_count: -1}]":                "max_count: must not be negative",
		"velocity: [{by: card, within: 1h, max_amount: 1}]":                "needs a currency",
		"velocity: [{by: card, within: 1h, max_amount: 1, currency: yen}]": "ISO 4217",
		"velocity: [&r {by: card, within: 90m, max_count: 1}, *r]":         "already bounds card-1h30m-count",
		"check: {timeout: 1s}":                                             "needs a webhook",
		"check: {webhook: risk.example}":                                   "check.webhook: expected",
		"check: {webhook: 'https://risk.example', secret: 'whsec_!'}":      "check.secret",
		"check: {webhook: 'https://risk.example', timeout: 2m}":            "check.timeout",
		"check: {webhook: 'https://risk.example', on_error: shrug}":        "decline or allow",
	} {
		parsed, err := config.Parse("grid.yaml", []byte(section("acquirers: [{name: a, protocol: simulated}], "+settings)))
		equal(t, "error", err, nil)
		if err = New().(*cardPlugin).Configure(parsed.Plugins["cardpay"]); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %s", settings, err, want)
		}
	}
	parsed, err := config.Parse("grid.yaml", []byte(examples(t, "risk.md", "yaml")[0]))
	equal(t, "error", err, nil)
	equal(t, "the page's example", New().(*cardPlugin).Configure(parsed.Plugins["cardpay"]), nil)
}

package cardpay

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/simulator"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

const day = 24 * time.Hour

func (s *site) service() *service {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plugins[len(s.plugins)-1].running
}

func (o *order) stored() grid.Entry[string, record] {
	o.t.Helper()
	entry, found, err := o.site.service().payments.GetEntry(o.t.Context(), o.ID)
	must.OK(o.t, err)
	equal(o.t, o.ID+" is stored", found, true)
	return entry
}

// found returns the IDs that a query finds, over all its pages.
func (s *site) found(t *testing.T, query string) string {
	t.Helper()
	var ids []string
	for cursor := ""; ; {
		var p page
		s.decode(t, paymentsPath+"?limit=2&"+query+"&cursor="+cursor, &p)
		for _, payment := range p.Payments {
			ids = append(ids, payment.ID)
		}
		if cursor = p.Next; cursor == "" {
			return strings.Join(ids, " ")
		}
	}
}

// storeSecond stores the payments a to e, made in that order within a second, at times whose trimmed texts sort otherwise.
func (s *site) storeSecond(t *testing.T) {
	service, second := s.service(), time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	for i, milliseconds := range []time.Duration{0, 100, 120, 123, 900} {
		r := record{Format: service.format(), payment: payment{
			ID: string(rune('a' + i)), Merchant: fmt.Sprint("M", i%2), System: "shop", Acquirer: "main", Amount: int64(100 + i/3), Currency: "JPY",
			Card: []string{"411111******0042", "********4444"}[i/2%2], Reference: fmt.Sprint(600200000000 + i), ApprovalCode: fmt.Sprint("00", i%4),
			CreatedAt: second.Add(milliseconds * time.Millisecond),
		}}
		r.enter([]string{confirmed, declined}[i/4], r.CreatedAt, "")
		must.OK(t, service.encoded.Put(t.Context(), r.ID, r.encode(), grid.TTL(day)))
	}
}

func TestAnyMixOfFiltersFindsTheNewestFirst(t *testing.T) {
	t.Parallel()
	s := start(t, "")
	s.storeSecond(t)
	for query, want := range map[string]string{
		"": "e d c b a", "system=shop": "e d c b a", "merchant=M0": "e c a", "amount=100": "c b a", "last4=0042": "e b a", "approval_code=000": "e a",
		"approval_code=0": "", "status=declined": "e", "status=authorized": "", "amount=100&last4=0042&merchant=M1": "b",
		"reference=600200000001,600200000003": "d b", "reference=600200000001&merchant=M0": "",
		"reference=600200000001,%20600200000003": "d b", "from=2026-01-02T12:04:05.2+09:00": "e", "until=9999-12-31T23:59:59.999Z": "e d c b a",
		"from=2026-01-02T03:04:05.1Z&until=2026-01-02T12:04:05.123%2B09:00": "c b",
	} {
		equal(t, query, s.found(t, query), want)
		l, err := parseListing(httptest.NewRequest(http.MethodGet, "/?"+query, nil).URL.Query())
		must.OK(t, err)
		plan, err := s.service().payments.Explain(t.Context(), l.indexedFilters()...)
		must.OK(t, err)
		equal(t, query+" has an index", plan.Index != "", true)
	}
	for _, query := range []string{"amount=12.50", "amount=-1", "last4=42", "last4=" + visa, "approval_code=", "refund_prefix=6", "cursor=x", "reference=" + strings.Repeat(",", maxReferences)} {
		r := s.call("GET", s.url(0)+paymentsPath+"?"+query, nil).is(t, 400, "invalid")
		equal(t, "the card is quoted", strings.Contains(r.body, visa), false)
	}
	s.run(t, "list --last4 0042 --approval-code 000 --limit 1", true, "\ne declined", "More may match than these 1;")
}

func TestRecordsOfFormat1AreFoundAndMoveOver(t *testing.T) {
	t.Parallel()
	s := start(t, "card_retention: 1h", func(options *gridtest.Options) { options.Nodes, options.Format = 1, 1 })
	s.storeSecond(t)
	o := s.order(t, visa).confirmed()
	s.Advance(2 * time.Hour)
	o.refund("r1", 1).is(t, 202, confirmed)
	o.refundsEnd()
	before := o.stored()
	stored, _, err := s.service().encoded.Get(t.Context(), o.ID)
	must.OK(t, err)
	asReleased, _ := json.Marshal(before.Value)
	equal(t, "the record", string(stored), string(asReleased))
	equal(t, "format 1, with its card", before.Value.Format == 1 && before.Value.SealedCard != nil, true)
	equal(t, "by last4", s.found(t, "last4=1111"), o.ID)
	s.run(t, "reseal", false, "needs cluster format 2")
	s.reconcile(t, before.Value.CreatedAt, "rrn,amount\n"+before.Value.Reference+",1000\n"+before.Value.Refunds[0].Reference+",-1\n", true, "agreed 2")
	var begun page
	s.decode(t, paymentsPath+"?limit=4", &begun)

	s.Node(0).Upgrade()
	gridtest.Eventually(t, "format 2", func() bool { return s.service().host.Format() >= 2 })
	s.awaitReady(t)
	equal(t, "by last4", s.found(t, "last4=1111"), o.ID)
	var rest page
	s.decode(t, paymentsPath+"?cursor="+begun.Next, &rest)
	equal(t, "the rest of a list from before", len(rest.Payments), 2)

	must.OK(t, s.service().upgradeRecords(t.Context()))
	equal(t, "the order", s.found(t, ""), o.ID+" e d c b a")
	equal(t, "the expiry", o.stored().ExpiresAt, before.ExpiresAt)
	left, err := s.service().payments.Count(t.Context(), ofFormat1)
	must.OK(t, err)
	equal(t, "records of format 1", left, 0)
	o.authorize().is(t, 200, confirmed)
}

func (s *site) reconcile(t *testing.T, day time.Time, statement string, succeeds bool, texts ...string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "statement.csv")
	must.OK(t, os.WriteFile(file, []byte(statement), 0o600))
	s.run(t, "reconcile "+file+" --day "+day.Format(time.DateOnly), succeeds, texts...)
}

func TestADayOfAnyAgeIsReconciled(t *testing.T) {
	t.Parallel()
	s := new(site)
	s.start(t, "confirm_within: 1h, retention: 400d, acquirers: [{name: main, protocol: simulated}]", oneNode)
	s.Advance(time.Until(time.Now().Truncate(day).Add(day + time.Hour)))
	old, stray := s.order(t, visa).confirmed(), s.order(t, visa).confirmed()
	s.Advance(200 * day)
	own := s.order(t, visa).confirmed().get()
	old.refund("r1", 300).is(t, 202, confirmed)
	old.refundsEnd()
	s.Advance(190 * day)
	stray.authorize().is(t, 200, confirmed)

	charge, refund := "rrn,amount\n"+own.Reference+",3000\n", old.get().Refunds[0].Reference
	s.reconcile(t, own.CreatedAt, charge+refund+",-300\n"+stray.get().Reference+",2000\n", true, "agreed 3", "of other days 1")
	s.reconcile(t, own.CreatedAt, charge+old.get().Reference+",-300\n", true, "agreed 2")
	s.reconcile(t, own.CreatedAt, charge+"600100000000,5\n", false, refund+" not_in_statement "+old.ID, "600100000000 not_in_grid")
}

func TestAnExportIsSafeInASpreadsheet(t *testing.T) {
	t.Parallel()
	s := start(t, "", oneNode)
	var want []string
	for merchant, shown := range map[string]string{"=1+1": "'=1+1", "@A": "'@A", `a;"-1,b`: `a;'"-1,b`, "M-1": "M-1"} {
		o := s.order(t, visa)
		o.Merchant, want = merchant, append(want, shown)
		o.confirmed().refund("r1", 7)
		o.refundsEnd()
		s.Advance(time.Second)
	}
	rows, err := csv.NewReader(strings.NewReader(s.run(t, "export", true))).ReadAll()
	must.OK(t, err)
	equal(t, "rows", len(rows), 5)
	slices.Reverse(want)
	for i, row := range rows[1:] {
		equal(t, "merchant, refunded and card", fmt.Sprint(row[4], " ", row[6], " ", row[8]), want[i]+" 7 411111******1111")
	}
	var p payment
	must.OK(t, json.Unmarshal([]byte(s.run(t, "export --format jsonl --merchant =1+1", true)), &p))
	equal(t, "a whole payment", p.Merchant == "=1+1" && len(p.Refunds) == 1, true)
	equal(t, "an empty period", s.run(t, "export --until 2020-01-01T00:00:00Z", true), strings.Join(exportColumns, ",")+"\n")
	s.run(t, "export --format xls", false, "csv or jsonl")
	s.run(t, "export --from monday", false, "from: must be a time")
}

func TestACardIsDroppedOnceItIsOldAndNothingNeedsIt(t *testing.T) {
	t.Parallel()
	bank := httptest.NewServer(simulator.New(simulator.Options{Keep: 100}).Handler())
	t.Cleanup(bank.Close)
	s := &site{main: newBank(t)}
	s.start(t, fmt.Sprintf(`confirm_within: 10d, reversal_horizon: 20d, retention: 400d, card_retention: 2d, allow_card_like: id, acquirers: [
		{name: main, address: %q}, {name: json, protocol: http, address: %q, prefixes: ["55"]}]`, s.main.Address, bank.URL), oneNode)
	idle, overJSON, unconfirmed, late := s.order(t, visa).confirmed(), s.order(t, mastercard).confirmed(), s.order(t, visa).authorized(), s.order(t, visa).authorized()
	owed := s.order(t, visa).confirmed()
	const refundOf1 = "022000000000001"
	s.main.rules.Store(refundOf1, func(r testhost.Request) { r.Answer("96") })
	owed.refund("r1", 1).is(t, 202, confirmed)
	expiry := idle.stored().ExpiresAt
	s.Advance(3 * day)
	young := s.order(t, visa).confirmed()
	hasCards := func(want map[*order]bool) {
		t.Helper()
		must.OK(t, s.service().dropOldCards(t.Context()))
		for o, has := range want {
			equal(t, o.ID+" has its card", o.stored().Value.SealedCard != nil, has)
		}
	}
	hasCards(map[*order]bool{idle: false, overJSON: false, unconfirmed: true, late: true, owed: true, young: true})
	equal(t, "the expiry", idle.stored().ExpiresAt, expiry)

	idle.authorize().is(t, 200, confirmed)
	idle.refund("r1", 1).is(t, 409, "card_dropped")
	equal(t, "refunds", len(idle.get().Refunds), 0)
	overJSON.refund("r-"+mastercard, 1).is(t, 400, "id: ")
	overJSON.refund("r1", 1).is(t, 202, confirmed)
	overJSON.until("refunded, with a code", func(p payment) bool { return p.Refunds[0].Status == refunded && p.Refunds[0].ResponseCode != "" })

	late.confirm().is(t, 200, confirmed)
	unconfirmed.cancel()
	equal(t, "the reversal's card", unconfirmed.await("042", 1)[0].Fields[2], visa)
	s.main.rules.Delete(refundOf1)
	s.Advance(3 * day)
	owed.refundsEnd()
	owed.refund("r1", 1).is(t, 202, confirmed)
	hasCards(map[*order]bool{late: false, owed: false, young: false})
}

func TestANewCardRetentionGoesOnFromTheLastSweep(t *testing.T) {
	t.Parallel()
	life := "card_retention: 1d"
	s := new(site)
	s.start(t, "confirm_within: 10d, retention: 400d, KEYS, acquirers: [{name: main, protocol: simulated}]", oneNode, withKeys(t, &life))
	swept, late := s.order(t, visa).confirmed(), s.order(t, visa)
	withCard := swept.stored().Value
	s.Advance(4 * day)
	late.authorized()
	s.Advance(2 * day)
	must.OK(t, s.service().dropOldCards(t.Context()))
	must.OK(t, s.service().encoded.Put(t.Context(), swept.ID, withCard.encode(), grid.KeepTTL())) // shows a second visit

	life = "card_retention: 3d"
	s.Restart(s.Nodes()...)
	s.awaitReady(t)
	late.confirm().is(t, 200, confirmed)
	for _, young := range []bool{true, false} {
		must.OK(t, s.service().dropOldCards(t.Context()))
		equal(t, "the later one has its card", late.stored().Value.SealedCard != nil, young)
		s.Advance(2 * day)
	}
	equal(t, "the history was read again", swept.stored().Value.SealedCard == nil, false)
}

func TestAComparisonWithTheOldTableReadsNoHistory(t *testing.T) {
	t.Parallel()
	for format := 1; format <= 2; format++ {
		s := start(t, "", func(options *gridtest.Options) { options.Nodes, options.Format = 1, format })
		done, listed, marked, open := s.order(t, visa).confirmed(), s.order(t, visa).confirmed(), s.order(t, visa).confirmed(), s.order(t, visa).authorized()
		rowless := s.order(t, visa).authorized()
		for o, attention := range map[*order]string{done: "", listed: "", marked: rowAbsent, open: ""} {
			_, err := s.service().change(t.Context(), o.ID, func(r *record, _ grid.MapTxn[string, deadline]) error {
				r.InTable, r.Attention = true, attention
				return nil
			})
			must.OK(t, err)
		}
		var ids []string
		for r, err := range s.service().toCompare(t.Context(), []string{listed.ID, listed.ID, rowless.ID, "unknown", ""}) {
			must.OK(t, err)
			ids = append(ids, r.ID)
		}
		slices.Sort(ids)
		equal(t, "compared", fmt.Sprint(ids), fmt.Sprint([]string{listed.ID, marked.ID, open.ID}))
	}
}

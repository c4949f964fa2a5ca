package iso

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

func releaseOf(p acquirer.Payment, captured int64) acquirer.Release {
	return acquirer.Release{Reversal: acquirer.Reversal{Payment: p, ApprovalCode: "A1B2C3"}, Captured: captured}
}

func shown(fields map[int]string, numbers ...int) string {
	var values []string
	for _, number := range numbers {
		values = append(values, fields[number])
	}
	return strings.Join(values, "|")
}

func TestAHostReadsACaptureAndAReleaseAndFindsTheirHold(t *testing.T) {
	host := testhost.Start(t, nil)
	client := connect(t, host.Address, environment(nil), Settings{})
	p := payment(client, 42).Payment
	for _, repeat := range []bool{false, true} {
		capture := acquirer.Capture{Message: payment(client, 43).Message, Amount: 700, Payment: p, ApprovalCode: "A1B2C3", Repeat: repeat}
		release := releaseOf(p, 700)
		release.Repeat = repeat
		captured, captureErr := client.Capture(t.Context(), capture)
		released, err := client.Release(t.Context(), release)
		if err = errors.Join(captureErr, err); err != nil || captured.Outcome != approved || released.Outcome != approved {
			t.Fatal(captured, released, err)
		}
	}
	original := "A1B2C3|0100" + "000042" + "1225170405" + strings.Repeat("0", 22)
	capture := "000000|000000000700|000043|635900000043|" + original + "|"
	release := "000000|000000001200|250743|635900000042|" + original + "|000000000700" + strings.Repeat("0", 30)
	for kind, want := range map[string]string{"0220": capture, "0221": capture, "0420": release, "0421": release} {
		if got := shown(host.Received(kind)[0].Fields, 3, 4, 11, 37, 38, 90, 95); got != want {
			t.Errorf("the %s has %s; want %s", kind, got, want)
		}
	}
}

func TestTheAnswerToAReleasePassesForNoLaterReleaseOrReversal(t *testing.T) {
	host := testhost.Start(t, nil)
	client := connect(t, host.Address, environment(nil), Settings{})
	p := payment(client, 999_999).Payment
	ctx, giveUp := context.WithCancel(t.Context())
	host.On("042", func(testhost.Request) { giveUp() })
	if got, err := client.Release(ctx, releaseOf(p, 700)); err == nil {
		t.Fatal(got)
	}
	first := host.Received("042")[0]
	host.On("042", func(r testhost.Request) {
		first.Answer("00")
		r.Answer("25")
	})
	second, releaseErr := client.Release(t.Context(), releaseOf(p, 300))
	full, err := client.Reverse(t.Context(), acquirer.Reversal{Payment: p})
	if err = errors.Join(releaseErr, err); err != nil || second.Outcome != notFound || full.Outcome != notFound {
		t.Fatal(second, full, err)
	}
}

func TestAnswersAboutHoldsAndChecksAreJudged(t *testing.T) {
	host := testhost.Start(t, nil)
	client := connect(t, host.Address, environment(nil), Settings{ReversalCodes: map[string]string{"21": "done"}, VerifyCodes: map[string]string{"08": "approved"}})
	p, trace := payment(client, 1).Payment, 1
	calls := map[string]func(acquirer.Authorization) (acquirer.Answer, error){
		"010": func(a acquirer.Authorization) (acquirer.Answer, error) {
			a.Amount = 0
			return client.Authorize(t.Context(), a)
		},
		"022": func(a acquirer.Authorization) (acquirer.Answer, error) {
			return client.Capture(t.Context(), acquirer.Capture{Message: a.Message, Amount: 700, Payment: p})
		},
		"042": func(acquirer.Authorization) (acquirer.Answer, error) {
			return client.Release(t.Context(), releaseOf(p, 700))
		},
	}
	for _, c := range []struct {
		kind     string
		element  int
		value    string
		want     acquirer.Outcome
		mismatch bool
	}{
		{"010", 39, "00", approved, false}, {"010", 39, "85", approved, false}, {"010", 39, "08", approved, false},
		{"010", 39, "05", declined, false}, {"010", 4, "000000000100", undecided, true},
		{"022", 39, "85", undecided, false}, {"022", 39, "21", declined, false}, {"022", 39, "94", duplicate, false},
		{"022", 39, "10", undecided, true}, {"022", 3, "200000", undecided, true}, {"022", 4, "000000001200", undecided, true},
		{"042", 39, "21", approved, false}, {"042", 39, "25", notFound, false}, {"042", 39, "05", declined, false},
		{"042", 4, "000000000700", approved, false}, {"042", 4, "000000000500", approved, false}, {"042", 4, "000000000600", undecided, true},
		{"042", 95, "000000000700" + strings.Repeat(" ", 30), approved, false}, {"042", 95, strings.Repeat("0", 42), undecided, true},
	} {
		trace++
		host.On(c.kind, answering(map[int]string{c.element: c.value}))
		if got, err := calls[c.kind](payment(client, trace)); err != nil || got.Outcome != c.want || (got.Mismatch != "") != c.mismatch {
			t.Errorf("%+v gave %+v, %v", c, got, err)
		}
	}
}

func TestEachKindOfPaymentHasItsMark(t *testing.T) {
	own := Settings{PrivateField: 63, Marks: Marks{
		Hold: &Mark{Subelements: map[string]string{"61": "4"}}, Verify: &Mark{Constants: map[int]string{25: "51"}}, CardOnFile: &Mark{},
	}}
	for _, c := range []struct {
		settings Settings
		payment  acquirer.Payment
		want     string
	}{
		{Settings{}, acquirer.Payment{Amount: 1}, "||9203737|"},
		{Settings{}, acquirer.Payment{Amount: 1, Hold: true}, "|06|9203737|"},
		{Settings{}, acquirer.Payment{SavesCard: true}, "||2204C1019203737|"},
		{Settings{}, acquirer.Payment{Amount: 1, Hold: true, CardOnFile: true, MerchantInitiated: true}, "100|06|2204M1019203737|"},
		{own, acquirer.Payment{Amount: 1, Hold: true, CardOnFile: true, MerchantInitiated: true}, "|||2204M101610149203737"},
		{own, acquirer.Payment{}, "|51||9203737"},
	} {
		client, err := NewClient(environment(nil), c.settings, nil)
		if err != nil {
			t.Fatal(err)
		}
		sent := client.authorization(acquirer.Authorization{Payment: c.payment, VerificationCode: "737"})
		if got := shown(sent.Fields, 22, 25, 48, 63); got != c.want {
			t.Errorf("%+v has %s; want %s", c.payment, got, c.want)
		}
	}
}

func TestAHostMayWantOtherMessagesForHoldsOrHaveNone(t *testing.T) {
	client, err := NewClient(environment(nil), Settings{
		Capture: "0200", Release: "none", Lacks: []string{"hold", "verify"}, Marks: Marks{FinalCapture: &Mark{Constants: map[int]string{63: "F"}}},
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	a := payment(client, 1)
	final, partial := client.capture(acquirer.Capture{Payment: a.Payment, Final: true}), client.capture(acquirer.Capture{Payment: a.Payment, Repeat: true})
	if got := final.Type + final.Fields[63] + partial.Type + partial.Fields[63]; got != "0200F0201" {
		t.Errorf("the captures are %s", got)
	}
	if got, err := client.Release(t.Context(), releaseOf(a.Payment, 1)); err != nil || got.Outcome != approved {
		t.Errorf("a release that needs no link gave %+v, %v", got, err)
	}
	a.Hold = true
	if _, err := client.Prepare(a); err == nil || client.Abilities() != (acquirer.Abilities{MerchantInitiated: true}) {
		t.Errorf("a hold gave %v, and the abilities are %+v", err, client.Abilities())
	}

	for want, settings := range map[string]Settings{
		"capture is":     {Capture: "0100"},
		"release is":     {Release: "0220"},
		"lacks has":      {Lacks: []string{"refund"}},
		"element 95":     {Format: Format{Fields: map[int]string{95: "n6"}}},
		"element 25":     {Marks: Marks{Hold: &Mark{Constants: map[int]string{25: "hold"}}}},
		"element 200":    {Marks: Marks{Verify: &Mark{Constants: map[int]string{200: "1"}}}},
		"the subelement": {Marks: Marks{SavesCard: &Mark{Subelements: map[string]string{"1": "C"}}}},
		"capture_codes":  {CaptureCodes: map[string]string{"21": "approved"}},
	} {
		if _, err := NewClient(environment(nil), settings, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %s", err, want)
		}
	}
}

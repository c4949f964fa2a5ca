package vault

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

func TestASealedCardOpensOnlyWithItsKeyAndForItsPayment(t *testing.T) {
	secret := NewSecret()
	key, _ := NewKey(secret)
	same, _ := NewKey(secret + "\r\n")
	other, _ := NewKey(NewSecret())
	card := acquirer.Card{Number: "4111111111111111", Expiry: "2812"}
	sealed, err := key.Seal("p1", card)
	if err != nil || bytes.Contains(sealed, []byte("11111111")) {
		t.Fatal(sealed, err)
	}
	if opened, err := same.Open("p1", sealed); err != nil || opened != card || same.ID != key.ID {
		t.Errorf("the same secret opened %v, %v", opened, err)
	}
	if _, err := other.Open("p1", sealed); err == nil || other.ID == key.ID {
		t.Error("another key passes for this one")
	}
	if _, err := key.Open("p2", sealed); err == nil {
		t.Error("the card opens for another payment")
	}
	if bytes.Equal(key.Fingerprint("ab", "c"), key.Fingerprint("a", "bc")) || bytes.Equal(key.Fingerprint("a"), other.Fingerprint("a")) {
		t.Error("fingerprints collide")
	}
	if _, err := NewKey("password"); err == nil {
		t.Error("a short secret was taken")
	}
}

// Stored payments are compared with it, whichever release wrote them.
func TestAFingerprintNeverChanges(t *testing.T) {
	key, err := NewKey(strings.Repeat("k", 32))
	if err != nil {
		t.Fatal(err)
	}
	if got := hex.EncodeToString(key.Fingerprint("order-1", "", "4111111111111111")); got != "3b6c552526cd550038bc670d499a865e" {
		t.Errorf("got %s", got)
	}
}

// Package vault owns the card keys, and the only forms in which a card is stored: sealed with
// AES-256-GCM, or as part of an HMAC fingerprint.
package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// minSecret is the length of 24 random bytes in base64, or of 16 in hex.
const minSecret = 32

// A Key seals and fingerprints cards.
type Key struct {
	// ID names the key in stored records. It is derived from the secret and does not reveal it.
	ID string

	sealing     []byte
	fingerprint []byte
}

// NewSecret returns a random secret for NewKey.
func NewSecret() string {
	secret := make([]byte, 32)
	_, _ = rand.Read(secret) // never fails
	return base64.StdEncoding.EncodeToString(secret)
}

// NewKey derives a key from random text, in whatever encoding it was written.
func NewKey(secret string) (*Key, error) {
	secret = strings.TrimSpace(secret)
	if len(secret) < minSecret {
		return nil, fmt.Errorf("a card key needs at least %d random characters; make one with `openssl rand -base64 32`", minSecret)
	}
	derived, err := hkdf.Key(sha256.New, []byte(secret), nil, "paygrid cardpay 1", 32+32+6)
	if err != nil {
		return nil, err
	}
	return &Key{sealing: derived[:32], fingerprint: derived[32:64], ID: hex.EncodeToString(derived[64:])}, nil
}

// cipherFor gives each payment a key of its own. A sealed card then opens for no other payment, and
// no key comes near the number of messages that random GCM nonces allow.
func (k *Key) cipherFor(paymentID string) (cipher.AEAD, error) {
	block, err := aes.NewCipher(sum(k.sealing, paymentID))
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seal encrypts the card of one payment.
func (k *Key) Seal(paymentID string, card acquirer.Card) ([]byte, error) {
	gcm, err := k.cipherFor(paymentID)
	if err != nil {
		return nil, err
	}
	return gcm.Seal(nil, nil, []byte(card.Number+"="+card.Expiry), nil), nil
}

// Open decrypts what Seal returned for the same payment.
func (k *Key) Open(paymentID string, sealed []byte) (acquirer.Card, error) {
	gcm, err := k.cipherFor(paymentID)
	if err != nil {
		return acquirer.Card{}, err
	}
	plain, err := gcm.Open(nil, nil, sealed, nil)
	if err != nil {
		return acquirer.Card{}, errors.New("the stored card does not open with its key")
	}
	number, expiry, _ := strings.Cut(string(plain), "=")
	return acquirer.Card{Number: number, Expiry: expiry}, nil
}

func sum(key []byte, parts ...string) []byte {
	message := make([]byte, 0, 128)
	for _, part := range parts {
		message = append(append(strconv.AppendInt(message, int64(len(part)), 10), ':'), part...)
	}
	mac := hmac.New(sha256.New, key)
	mac.Write(message)
	return mac.Sum(nil)
}

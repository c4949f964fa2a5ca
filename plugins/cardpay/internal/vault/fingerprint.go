package vault

import (
	"crypto/hmac"
	"errors"
	"slices"
)

const (
	fingerprintKeySize = 32

	// earlierKeys tells sealed fingerprint keys from a sealed card.
	earlierKeys = "earlier keys"
)

// Fingerprint tells equal content from different content, without the content being guessable
// from it.
func (k *Key) Fingerprint(content ...string) []byte { return fingerprint(k.fingerprint, content...) }

func fingerprint(key []byte, content ...string) []byte { return sum(key, content...)[:16] }

// Inherit takes over a fingerprint whose content is gone, so that the old key can be retired. The new
// fingerprint is one of the old fingerprint, and gives nothing away to whoever has only the old key.
// The keys that lead up to it are sealed for the payment; none of them opens a card.
func (k *Key) Inherit(paymentID string, old *Key, digest, earlier []byte) (newDigest, newEarlier []byte, _ error) {
	keys, err := old.openEarlier(paymentID, earlier)
	if err != nil {
		return nil, nil, err
	}
	gcm, err := k.cipherFor(paymentID)
	if err != nil {
		return nil, nil, err
	}
	return k.Fingerprint(string(digest)), gcm.Seal(nil, nil, append(keys, old.fingerprint...), []byte(earlierKeys)), nil
}

// Matches reports whether a fingerprint is of this content. earlier is what Inherit gave with it, or nil.
func (k *Key) Matches(paymentID string, digest, earlier []byte, content ...string) (bool, error) {
	keys, err := k.openEarlier(paymentID, earlier)
	if err != nil {
		return false, err
	}
	for key := range slices.Chunk(keys, fingerprintKeySize) {
		content = []string{string(fingerprint(key, content...))}
	}
	return hmac.Equal(digest, k.Fingerprint(content...)), nil
}

func (k *Key) openEarlier(paymentID string, sealed []byte) ([]byte, error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	gcm, err := k.cipherFor(paymentID)
	if err != nil {
		return nil, err
	}
	keys, err := gcm.Open(nil, nil, sealed, []byte(earlierKeys))
	if err != nil {
		return nil, errors.New("the stored fingerprint does not open with its key")
	}
	return keys, nil
}

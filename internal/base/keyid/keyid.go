// Package keyid owns the names by which logs, metrics and errors tell secret keys apart.
package keyid

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
)

// Of returns a short name for a random key, from which the key cannot be worked out.
func Of(key []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("paygrid key ID"))
	return "k" + hex.EncodeToString(mac.Sum(nil)[:6])
}

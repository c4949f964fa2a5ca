// Package signature owns the signing of a webhook's call, as Standard Webhooks defines it.
package signature

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"regexp"
	"strings"
)

// Sign returns the header Webhook-Signature: a list of signatures of which one must be right.
func Sign(secret, id, timestamp string, body []byte) (string, error) {
	keys, err := signingKeys(secret)
	signatures := make([]string, len(keys))
	for i, key := range keys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return strings.Join(signatures, " "), err
}

var notBase64 = regexp.MustCompile(`[^A-Za-z0-9+/]`)

// signingKeys returns the key of a standard secret, which is "whsec_" and base64. Any other secret is
// the key itself. But the standard's libraries read that as base64 too, some passing over what is
// not, so it has their key as a second one.
func signingKeys(secret string) ([][]byte, error) {
	if encoded, standard := strings.CutPrefix(secret, "whsec_"); standard {
		key, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, errors.New("the secret is not base64 after whsec_")
		}
		return [][]byte{key}, nil
	}
	keys := [][]byte{[]byte(secret)}
	if key, err := base64.RawStdEncoding.DecodeString(notBase64.ReplaceAllString(secret, "")); err == nil && len(key) > 0 {
		keys = append(keys, key)
	}
	return keys, nil
}

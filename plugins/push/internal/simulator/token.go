package simulator

import (
	"crypto"
	"crypto/hmac"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/push/internal/fcm"
)

const (
	tokenPath  = "/token"
	tokenLasts = time.Hour
)

// TokenURI returns where a service at this address gives out access tokens.
func TokenURI(address string) string { return "http://" + address + tokenPath }

// NewAccount makes an account for a service at this address.
func NewAccount(address string) (*fcm.Account, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return nil, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	return &fcm.Account{
		Type: "service_account", ProjectID: "simulated", ClientEmail: "push@simulated.invalid", TokenURI: TokenURI(address),
		PrivateKey: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded})),
	}, err
}

// issueToken is the JWT bearer grant of RFC 7523.
func (s *Service) issueToken(w http.ResponseWriter, r *http.Request) {
	if r.PostFormValue("grant_type") != "urn:ietf:params:oauth:grant-type:jwt-bearer" || !s.signedByAccount(r.PostFormValue("assertion")) {
		plugin.WriteJSON(w, http.StatusBadRequest, map[string]string{
			"error": "invalid_grant", "error_description": "expected an assertion for this service, signed with its account's key",
		})
		return
	}
	s.mu.Lock()
	s.stats.Tokens++
	s.mu.Unlock()
	plugin.WriteJSON(w, http.StatusOK, map[string]any{
		"access_token": s.token(time.Now().Add(tokenLasts).Unix()), "token_type": "Bearer", "expires_in": tokenLasts.Seconds(),
	})
}

func (s *Service) signedByAccount(assertion string) bool {
	parts := strings.Split(assertion, ".")
	if len(parts) != 3 {
		return false
	}
	// What does not decode fails the checks below.
	payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
	signature, _ := base64.RawURLEncoding.DecodeString(parts[2])
	digest := sha256.Sum256([]byte(parts[0] + "." + parts[1]))
	var claims struct {
		Iss, Aud, Scope string
		Exp             int64
	}
	return rsa.VerifyPKCS1v15(&s.key.PublicKey, crypto.SHA256, digest[:], signature) == nil && json.Unmarshal(payload, &claims) == nil &&
		claims.Iss == s.account.ClientEmail && claims.Aud == s.account.TokenURI && claims.Exp > time.Now().Unix() &&
		slices.Contains(strings.Fields(claims.Scope), fcm.Scope)
}

// token comes from the key alone, so that it outlives a restart of the service.
func (s *Service) token(expires int64) string {
	mac := hmac.New(sha256.New, s.key.D.Bytes())
	mac.Write(strconv.AppendInt(nil, expires, 10))
	return fmt.Sprintf("%d.%x", expires, mac.Sum(nil))
}

func (s *Service) honours(token string) bool {
	text, _, _ := strings.Cut(token, ".")
	expires, err := strconv.ParseInt(text, 10, 64)
	return err == nil && expires > time.Now().Unix() && hmac.Equal([]byte(token), []byte(s.token(expires)))
}

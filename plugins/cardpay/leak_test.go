package cardpay

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
	"github.com/paygrid/paygrid/plugins/cardpay/internal/testhost"
)

const (
	secretCode       = "7391"
	secretCryptogram = "kBMRuxYZq3DhC0ryPtOgRaM9"
)

// A tape keeps all that is written to it.
type tape struct {
	mu sync.Mutex
	bytes.Buffer
}

func (t *tape) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.Buffer.Write(data)
}

func (t *tape) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.Buffer.String()
}

// secretsIn looks for each secret as text, as packed digits, in hex, and in base64 at each offset.
// Four digits alone turn up by chance, so the verification code is sought as a field would hold it.
func secretsIn(text string) (found []string) {
	for _, secret := range []string{visa, mastercard, secretCryptogram, oldKey, `"` + secretCode + `"`, "9204" + secretCode, "=" + secretCode + " ", `"cvv"`, "VerificationCode"} {
		forms := []string{secret, hex.EncodeToString([]byte(secret))}
		if packed, err := hex.DecodeString(secret); err == nil && len(packed) > 4 {
			forms = append(forms, string(packed))
		}
		for offset := 0; offset < 3 && len(secret) > 8; offset++ {
			rest := secret[offset:]
			forms = append(forms, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
		}
		for _, form := range forms {
			if strings.Contains(text, form) {
				found = append(found, fmt.Sprintf("%s as %q", secret, form))
			}
		}
	}
	return found
}

func TestNoCardDataIsStoredLoggedOrShown(t *testing.T) {
	t.Parallel()
	var logs, events, answers tape
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(&events, "%s\n", body)
	}))
	t.Cleanup(hook.Close)
	s := start(t, fmt.Sprintf("card_key: %s, limits: {merchant: {max: 9}}, clearing: {webhook: %q}", oldKey, hook.URL), func(options *gridtest.Options) {
		options.Log = &logs
		options.Config = strings.Replace(options.Config, "name: main,", "name: main, single_link: true,", 1)
	})
	watch, err := s.client.Get(s.url(0) + "/v1/maps/cardpay.payments/watch")
	equal(t, "watching", err == nil && watch.StatusCode == http.StatusOK, true)
	var watching sync.WaitGroup
	watching.Go(func() { _, _ = io.Copy(struct{ io.Writer }{&events}, watch.Body) })
	defer watching.Wait()
	defer watch.Body.Close()

	note := func(replies ...reply) {
		for _, r := range replies {
			fmt.Fprintln(&answers, r.body)
		}
	}
	pay := func(card, kind string, rule func(testhost.Request)) *order {
		o := s.order(t, card).on(kind, rule)
		o.Card.CVV, o.ThreeDS = secretCode, &acquirer.ThreeDS{ECI: "05", Cryptogram: secretCryptogram}
		note(o.authorize(), o.authorize(), o.get())
		return o
	}
	kept := pay(visa, "010", func(r testhost.Request) { // after a broken echo of the whole request
		r.SendBytes(append([]byte("0110"), r.Encode()[4:60]...))
		r.Answer("00")
	})
	note(kept.confirm(), kept.refund("r", 1))
	kept.refundsEnd()
	pay(visa, "010", testhost.Answering("05"))
	pay(visa, "010", testhost.Answering("00"))
	refused := pay(visa, "042", testhost.Answering("05"))
	note(refused.cancel())
	refused.until("flagged", func(p payment) bool { return p.Attention != "" })
	late := pay(mastercard, "010", testhost.Silent)
	late.becomes(reversed)
	late.sent("010")[0].Answer("00")
	late.await("042", 2)
	late.becomes(reversed)
	kept.Amount++
	note(kept.authorize())
	gridtest.Eventually(t, "the feed and the watch", func() bool {
		return strings.Contains(events.String(), `"entry":"`+late.ID) && strings.Contains(events.String(), "sealed_card")
	})

	var maps struct{ Maps []struct{ Name string } }
	s.decode(t, "/v1/maps", &maps)
	paths := []string{paymentsPath, "/metrics", "/v1/listeners/cardpay.pending.main/reverse/dead"}
	for _, m := range maps.Maps {
		paths = append(paths, "/v1/maps/"+m.Name+"/entries")
	}
	for _, path := range paths {
		note(s.call("GET", s.url(0)+path, nil).is(t, 200, ""))
	}
	backup := s.call("POST", s.url(0)+"/v1/cluster/backup", nil).is(t, 200, "").body

	places := map[string]string{"events": events.String(), "answers": answers.String(), "backup": backup + unpack(t, backup)}
	for _, node := range s.Nodes() {
		node.Kill()
		places[node.Name()] = folderText(t, node.DataDir())
	}
	places["logs"] = logs.String()
	for place, text := range places {
		if !strings.Contains(text, late.ID) {
			t.Errorf("%s does not even show the payment's ID, so the search proves nothing", place)
		}
		if found := secretsIn(text); found != nil {
			t.Errorf("%s holds %v", place, found)
		}
	}
	equal(t, "the search finds what is on the wire", len(secretsIn(string(late.sent("010")[0].Encode()))), 3)
}

// unpack returns what a backup holds: its frames, after the header's, are one gzip stream.
func unpack(t *testing.T, backup string) string {
	var frames [][]byte
	for rest := []byte(backup)[len("paygrid backup\n")+1:]; len(rest) > 0; {
		end := 4 + binary.BigEndian.Uint32(rest)
		frames, rest = append(frames, rest[4:end]), rest[end+sha256.Size:]
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(bytes.Join(frames[1:], nil)))
	equal(t, "error", err, nil)
	text, err := io.ReadAll(unpacked)
	equal(t, "error", err, nil)
	return string(text)
}

func folderText(t *testing.T, folder string) string {
	var text strings.Builder
	equal(t, "error", filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		text.Write(data)
		return err
	}), nil)
	return text.String()
}

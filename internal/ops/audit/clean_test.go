package audit

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/paygrid/paygrid/internal/fsm/command"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestSecretsAreHiddenAndOtherValuesKept(t *testing.T) {
	for _, c := range [][3]string{
		{"maps.m.ttl", "30s", "30s"},
		{"maps.keys.limits.token.max", "5", "5"},
		{"security.tokens.0.name", "shop", "shop"},
		{"security.tokens.0.secret", "s3cr3t", Hidden},
		{"security.tokens.0.secret", "", ""},
		{"security.old_encryption_keys.1", "s3cr3t", Hidden},
		{"plugins.cardpay.card_key", "s3cr3t", Hidden},
		{"plugins.cardpay.acquirers.0.headers.X-Api", "s3cr3t", Hidden},
		{"webhook", "https://a.example/hook", "https://a.example/hook"},
		{"webhook", "https://me:s3cr3t@a.example/hook?k=s3cr3t", "https://a.example/hook?(hidden)"},
		{"archive.url", "file:///var/backups", "file:///var/backups"},
		{"database", "file:///x.db?_auth_pass=s3cr3t", "file:///x.db?(hidden)"},
		{"webhook", "https://me:12?s3cr3t@a.example/", Hidden},
		{"webhook", "https://me:12/s3cr3t@a.example/", Hidden},
		{"webhook", "https://me:s3 cr3t@a.example/", Hidden},
		{"database", "me:s3/cr3t@tcp(db)/x", Hidden},
		{"database", "host=db Password = s3cr3t", Hidden},
		{"note", "card 4111 1111 1111 1111.", "card 411111******1111."},
	} {
		if got := cleanValue(c[0], c[1]); got != c[2] {
			t.Errorf("%s: %q became %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestTheLargestRecordFitsInAValueAndHasNoCardNumber(t *testing.T) {
	worst := strings.Repeat("\x01", 1<<12)
	r := row{AuditRecord: api.AuditRecord{
		Token: worst, Target: strings.Repeat("x", maxText-15) + " 4111111111111111", Action: strings.Repeat("決", 200), Amount: 4111111111111111,
		Details: map[string]string{},
	}}
	for i := range maxChanges + 7 {
		r.Changes = append(r.Changes, api.AuditChange{Key: worst, Old: worst, New: worst})
		r.Details[fmt.Sprint(i, worst)] = worst
	}
	r = r.cleaned()
	value := string(r.op().Value)
	if len(value) > api.MaxValue || strings.Contains(value, "4111111") || !utf8.ValidString(r.Action) {
		t.Errorf("%d bytes, with the target %q and the amount %d", len(value), r.Target, r.Amount)
	}
	if r.ChangesOmitted != 7 || r.Details["details_omitted"] != fmt.Sprint(maxChanges+7-maxDetails) {
		t.Errorf("it says that it left out %d changes and %s details", r.ChangesOmitted, r.Details["details_omitted"])
	}
}

func TestARecordLiesOnItsTargetsSlot(t *testing.T) {
	for _, target := range []string{"p1", "", "a}b", "{m}1", "{}", "決済"} {
		if key := keyBeside(target, "ID"); command.Slot(key) != command.Slot(target) {
			t.Errorf("%q has the key %q", target, key)
		}
	}
}

func TestTheSpoolOutlastsATornEndAndTellsOfDamage(t *testing.T) {
	dir := t.TempDir()
	reopen := func(wantKeys string, wantDamaged int) *spool {
		t.Helper()
		s, damaged, err := openSpool(dir)
		must.OK(t, err)
		keys := ""
		for _, r := range s.waiting() {
			keys += r.Key
		}
		if keys != wantKeys || damaged != wantDamaged {
			t.Fatalf("it has %q and %d damaged, want %q and %d", keys, damaged, wantKeys, wantDamaged)
		}
		return s
	}
	named := func(key string) []row { return []row{{Key: key, Keep: time.Hour}} }
	s := reopen("", 0)
	must.OK(t, s.add(named("a"), maxSpool), s.add(named("b"), maxSpool), os.Truncate(s.path, int64(s.size-5)))
	must.OK(t, reopen("a", 0).add(named("c"), maxSpool))
	if s = reopen("ac", 0); s.add(named("d"), s.size+1) == nil {
		t.Error("it passed its bound")
	}
	data := must.Get(os.ReadFile(s.path))
	data[2] = '!'
	must.OK(t, os.WriteFile(s.path, data, 0o600))
	s = reopen("c", 1)
	must.OK(t, s.add(named("e"), maxSpool), s.replace(1, nil))
	must.OK(t, reopen("e", 0).replace(1, nil))
	if _, err := os.Stat(s.path); err == nil {
		t.Error("the file is left when nothing waits")
	}
}

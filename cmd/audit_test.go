package cmd

import (
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestAuditListShowsChangesAsText(t *testing.T) {
	t.Parallel()
	s := newShell(t, gridtest.Start(t, gridtest.Options{Nodes: 1, Config: "maps: {m: {limits: [{by: merchant, max: 1}]}}"}))
	s.run("limit", "set", "m", "merchant", "5").gives(0)
	s.run("limit", "set", "m", "merchant", "6", "--value", "a\x1b[2J\u009b").gives(0)
	s.await("maps.m.limits.merchant.max: 1 -> 5", "audit", "list", "--by", "anonymous", "--target", "m/merchant")
	s.await(`value=a\x1b[2J\u009b`, "audit", "list", "--limit", "0")

	var first, second api.AuditPage
	s.run("audit", "list", "--limit", "1", "--output", "json").gives(0, `a\u001b[2J\u009b`).into(&first)
	s.run("audit", "list", "--cursor", first.Next, "--output", "json").into(&second)
	if len(first.Records) != 1 || len(second.Records) != 1 || first.Records[0].ID == second.Records[0].ID || second.Next != "" {
		t.Errorf("the pages are %+v and %+v", first, second)
	}
	s.run("audit", "list", "--from", "monday").gives(1, "from: expected a time")
	s.run("audit", "list", "--token", "ops").gives(2, "use --by")
}

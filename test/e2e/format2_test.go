//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

// This file has what the fixtures hold from format 2 on.

const format2Maps = `
  receipts:
    storage: disk
    indexes: [{fields: [merchant, at], type: sorted}]
  spent:
    limits: [{by: merchant, sum: amount, max: 100}]
  withdrawals:
    limits: [{per_tag: true, max: 1}]
`

// fillFormat2 ends with a split, so each part has one more shard.
func (n *fixtureNode) fillFormat2(t *testing.T, part string, shards int) {
	n.want(t, 201, "PUT /v1/maps/receipts/entries/kept-"+part, fmt.Sprintf(`{"merchant":"M1","at":%d}`, shards))
	n.want(t, 201, "PUT /v1/maps/receipts/entries/due-"+part+"?expires_at=2025-01-01T12:00:00Z", `{"merchant":"M1","at":0}`)
	n.want(t, 201, "PUT /v1/maps/spent/entries/"+part, fmt.Sprintf(`{"merchant":%q,"amount":70}`, part))
	n.want(t, 201, "PUT /v1/maps/withdrawals/entries/{"+part+"}1", "first")

	n.want(t, 201, "POST /v1/card/payments", paymentFor("held-"+part, "S", "M1", testCard+`,"capture":"manual","capture_within":"6h","save_card":true`))
	n.want(t, 202, "POST /v1/card/payments/held-"+part+"/captures", `{"id":"box","amount":600,"final":false}`)
	n.await(t, "GET /v1/card/payments/held-"+part, `"status":"captured"`)
	n.want(t, 202, "POST /v1/card/payments/held-"+part+"/refunds", `{"id":"back","amount":100}`)
	n.await(t, "GET /v1/card/payments/held-"+part, `"status":"refunded"`)

	must.OK(t, n.admin.Resize(t.Context(), api.Resize{Shards: &shards}))
	gridtest.Eventually(t, "the split", func() bool { return len(n.awaitCluster(t, 1).Shards) == shards })
}

func (n *fixtureNode) awaitArchive(t *testing.T) {
	gridtest.Eventually(t, "the archive to have all", func() bool {
		var status api.ArchiveStatus
		must.OK(t, json.Unmarshal([]byte(n.want(t, 200, "GET /v1/archive", "")), &status))
		return !slices.ContainsFunc(status.Shards, func(s api.ArchiveShard) bool { return s.State != api.ArchiveWriting || s.LagSeconds > 0 })
	})
}

// checkFormat2 returns the check for after the deadlines.
func (n *fixtureNode) checkFormat2(t *testing.T) (later func()) {
	wantText(t, n.want(t, 200, "GET /v1/maps/receipts/count?where=merchant%3DM1%20AND%20at%3E0", ""), `"count":2`)
	n.await(t, "GET /v1/maps/receipts/explain?where=merchant%3DM1%20AND%20at%3E0", "sorted(merchant")
	for _, part := range fixtureParts {
		n.want(t, 200, "GET /v1/maps/receipts/entries/due-"+part, "")
		n.want(t, 429, "PUT /v1/maps/spent/entries/more-"+part, fmt.Sprintf(`{"merchant":%q,"amount":31}`, part))
		n.want(t, 201, "PUT /v1/maps/spent/entries/more-"+part, fmt.Sprintf(`{"merchant":%q,"amount":30}`, part))
		n.want(t, 429, "PUT /v1/maps/withdrawals/entries/{"+part+"}2", "second")

		held := n.want(t, 200, "GET /v1/card/payments/held-"+part, "")
		wantText(t, held, `"status":"held"`, `"captured_amount":600`, `"status":"refunded"`)
		_, token, _ := strings.Cut(held, `"card_token":"`)
		token, _, _ = strings.Cut(token, `"`)
		wantText(t, n.want(t, 201, "POST /v1/card/payments", paymentFor("again-"+part, "S", "M1", fmt.Sprintf(`"card_token":%q`, token))), "411111******1111")
		wantText(t, n.want(t, 200, "GET /v1/audit?target=held-"+part, ""), `"action":"card.capture"`, `"action":"card.refund"`)
	}
	wantText(t, n.want(t, 200, "GET /v1/card/payments?amount=1000&status=held", ""), "held-log", "held-snapshot")
	return func() {
		n.await(t, "GET /v1/maps/receipts/count", `"count":2`)
		for _, part := range fixtureParts {
			n.await(t, "GET /v1/card/payments/held-"+part, `"reversal":{`)
			wantText(t, n.want(t, 200, "GET /v1/card/payments/held-"+part, ""), `"status":"confirmed"`, `"captured_amount":600`)
		}
	}
}

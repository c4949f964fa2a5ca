package hazelcast_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/internal/kv/api"
	"github.com/paygrid/paygrid/internal/testutil/must"
)

func TestChangesOfAWholeMapAndRefusalsAreAudited(t *testing.T) {
	t.Parallel()
	const admin, clearType, removeAllType = "the-admin's-secret", 0x012D00, 0x013E00
	cluster, address := alone(t, gridtest.Options{Config: `security: {tokens: [
		{name: gateway, role: write, secret: "` + writer + `"}, {name: viewer, role: read, secret: "` + reader + `"},
		{name: root, role: admin, secret: "` + admin + `"}]}`})
	c, viewer := connect(t, address, writer), connect(t, address, reader)
	c.succeed(c.addIndex("m", "merchant"))
	c.succeed(c.addIndex("m", "merchant"))
	c.succeed(c.request(removeAllType).Text("m").Bytes(sqlPredicate("merchant = 1")))
	c.succeed(c.request(clearType).Text("m"))
	throws(t, viewer, viewer.request(clearType).Text("m"), "AccessControlException", "needs write")
	dial(t, address).authenticate("dev", "a wrong password")

	var page api.AuditPage
	gridtest.Eventually(t, "all records to be shipped", func() bool {
		request := must.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, cluster.Node(0).URL()+"/v1/audit", nil))
		request.Header.Set("Authorization", "Bearer "+admin)
		request.Close, page = true, api.AuditPage{}
		response, err := http.DefaultClient.Do(request)
		must.OK(t, err)
		must.OK(t, json.NewDecoder(response.Body).Decode(&page), response.Body.Close())
		return page.Waiting == 0 && page.Unasked == nil
	})
	var got []string
	for _, r := range page.Records {
		got = append(got, fmt.Sprint(r.Token, " ", r.Action, " ", r.Target, " ", r.Outcome, r.Changes))
	}
	want := []string{
		" login cluster refused[]", "viewer map.clear m refused[]", "gateway map.clear m ok[]", "gateway map.remove m ok[]",
		"gateway index.add m ok[{maps.m.indexes  sorted(merchant)}]",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

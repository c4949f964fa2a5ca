package listeners

import (
	"testing"

	"github.com/paygrid/paygrid/internal/kv/api"
)

func TestAMalformedRelayIsNeverTakenForSuccess(t *testing.T) {
	request, _ := encodeRelayed(t.Context(), []string{"h"}, []api.Delivery{{ID: "1", Merged: [][]byte{{1}}}})
	for n := range request {
		if _, err := decodeRelayed(request[:n]); err == nil {
			t.Errorf("the first %d bytes of a request were read", n)
		}
	}
	for _, reply := range []string{"null", "[]", "[null]", "[null,null,null]", "[null,"} {
		if _, err := decodeOutcomes([]byte(reply), 2); err == nil {
			t.Errorf("%s was taken as the answer for two deliveries", reply)
		}
	}
}

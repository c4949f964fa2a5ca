package cardpay

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/paygrid/paygrid/gridtest"
	"github.com/paygrid/paygrid/plugin"
)

// BenchmarkAuthorizeAndConfirm is for profiles: three nodes and their callers share one process.
func BenchmarkAuthorizeAndConfirm(b *testing.B) {
	nodes := gridtest.Start(b, gridtest.Options{
		Config:  section("limits: {system: {max: 3000}, merchant: {max: 3000}, acquirer: {max: 3000}}, acquirers: [{name: main, protocol: simulated}]"),
		Plugins: func() []plugin.Plugin { return []plugin.Plugin{New()} },
	}).Nodes()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}
	defer client.CloseIdleConnections()
	post := func(url, body string) {
		response, err := client.Post(url, "application/json", strings.NewReader(body))
		if err != nil {
			b.Error(err)
			return
		}
		defer response.Body.Close()
		if answer, _ := io.ReadAll(response.Body); response.StatusCode >= 300 {
			b.Errorf("%s: %s", response.Status, answer)
		}
	}
	var payments atomic.Int64
	b.SetParallelism(32)
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			number := int(payments.Add(1))
			id, url := fmt.Sprint("order-", number), nodes[number%len(nodes)].URL()+paymentsPath
			post(url, `{"id":"`+id+`","system":"shop","merchant":"M1","amount":1200,"currency":"JPY","card":{"number":"`+visa+`","expiry":"2812"}}`)
			post(url+"/"+id+"/confirm", "")
		}
	})
	b.StopTimer()
}

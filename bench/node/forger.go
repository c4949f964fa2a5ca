package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	random "math/rand/v2"
	"net/http"
	"time"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/grid"
	"github.com/paygrid/paygrid/plugin"
)

// A forger is cardpay with one more route, which stores copies of a finished payment's record. A copy
// has the fields that its request gives, and numbers, times and secrets of its own, so it compresses no better.
type forger struct{ plugin.Plugin }

type fields = map[string]json.RawMessage

func (f forger) Configure(section config.Section) error {
	return f.Plugin.(plugin.Configurer).Configure(section)
}

func (f forger) Start(ctx context.Context, host plugin.Host) error {
	if err := f.Plugin.Start(ctx, host); err != nil {
		return err
	}
	payments := grid.NewMap[string, fields](host.Grid(), "cardpay.payments")
	return host.Route(plugin.Route{Pattern: "POST /v1/forge/{id}", Admin: true, Handler: func(w http.ResponseWriter, r *http.Request) {
		if err := forge(r, payments); err != nil {
			plugin.WriteError(w, err)
		}
	}})
}

func forge(r *http.Request, payments *grid.Map[string, fields]) error {
	var given []fields
	if err := json.NewDecoder(r.Body).Decode(&given); err != nil {
		return err
	}
	model, _, err := payments.GetEntry(r.Context(), r.PathValue("id"))
	if err != nil {
		return err
	}
	copies := map[string]fields{}
	for _, particulars := range given {
		record, now := maps.Clone(model.Value), time.Now().UTC()
		maps.Copy(record, particulars)
		set := func(name string, value any) { record[name], _ = json.Marshal(value) } // plain data always encodes
		at := func(later int) string {
			return now.Add(time.Duration(later) * time.Millisecond).Format("2006-01-02T15:04:05.000Z")
		}
		set("trace", 1+random.N(999_999))
		set("reference", fmt.Sprintf("%012d", now.UnixMicro()%1e12))
		set("approval_code", fmt.Sprintf("%06d", random.N(1_000_000)))
		set("created_at", at(0))
		set("sealed_card", noise(49))
		set("fingerprint", noise(16))
		record["history"] = fmt.Appendf(nil, `[{"status":"authorizing","at":%q},{"status":"authorized","at":%q},{"status":"confirmed","at":%q}]`,
			at(0), at(random.N(30)), at(30+random.N(30)))
		copies[string(record["id"][1:len(record["id"])-1])] = record
	}
	return payments.PutMany(r.Context(), copies, grid.TTL(time.Until(model.ExpiresAt)))
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data) // never fails
	return data
}

package qrpay

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/plugin"
)

func auditSettlement(ctx context.Context, d debit, decision string) {
	p := paymentOf(d)
	plugin.Audit(ctx, plugin.AuditNote{Amount: p.Amount, Currency: p.Currency, Details: map[string]string{"decision": strings.ToLower(decision)}})
}

// auditMerchant notes each field that is about to change. A merchant that does not exist is the zero one.
func auditMerchant(ctx context.Context, old, next merchant) {
	before, after := fieldsOf(old), fieldsOf(next)
	keys := maps.Clone(before)
	maps.Copy(keys, after)
	var changes []plugin.AuditChange
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if before[key] != after[key] {
			changes = append(changes, plugin.AuditChange{Key: key, Old: before[key], New: after[key]})
		}
	}
	plugin.Audit(ctx, plugin.AuditNote{Changes: changes})
}

func fieldsOf(m merchant) map[string]string {
	var raw map[string]json.RawMessage
	data, _ := json.Marshal(m) // plain data always encodes, and decodes
	_ = json.Unmarshal(data, &raw)
	fields := map[string]string{}
	for key, value := range raw {
		text := string(value)
		_ = json.Unmarshal(value, &text) // a number stays as it is written
		if m.ID != "" {
			fields[key] = text
		}
	}
	return fields
}

package cardpay

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"time"
)

// A payment is encoded five times on its way to "confirmed", and with encoding/json that was the
// largest cost above the grid. This file writes the same bytes without reflection. The struct tags
// stay the authority: they decode, and a test holds the two together field by field.

// usualSize holds a confirmed payment's record.
const usualSize = 704

func (r *record) encode() json.RawMessage {
	o := append(make(object, 0, usualSize), '{').number("format", int64(r.Format))
	if r.Format < 2 {
		o = r.members(o, time.RFC3339Nano)
	} else { // for the indexes: a time with its zeros trimmed sorts wrongly
		o = r.members(o, toTheMillisecond).text("last4", r.Card[max(len(r.Card)-4, 0):])
	}
	if len(r.Metadata) > 0 && r.Format >= 2 {
		o = o.value("metadata_pairs", r.pairs())
	}
	o = o.textIfAny("key_id", r.KeyID)
	o = o.bytesIfAny("sealed_card", r.SealedCard).bytesIfAny("fingerprint", r.Fingerprint)
	o = o.bytesIfAny("earlier_keys", r.EarlierKeys).textIfAny("memo", r.Memo)
	if r.Round != 0 {
		o = o.number("round", int64(r.Round))
	}
	o = o.flag("reversal_sent", r.ReversalSent).flag("in_table", r.InTable).flag("claimed", r.Claimed)
	return json.RawMessage(append(o, '}'))
}

// summary is the record without its secrets.
func (r *record) summary() json.RawMessage {
	return (&record{Format: r.Format, payment: r.payment}).encode()
}

// encodeView is the JSON of view.
func (r *record) encodeView() []byte {
	view := r.view()
	return append(view.members(append(make(object, 0, usualSize), '{'), time.RFC3339Nano), '}')
}

func (p *payment) members(o object, createdAs string) object {
	o = o.text("id", p.ID).text("status", p.Status).text("system", p.System).text("merchant", p.Merchant)
	o = o.number("amount", p.Amount).text("currency", p.Currency).text("card", p.Card).text("acquirer", p.Acquirer)
	o = o.number("trace", int64(p.Trace)).text("reference", p.Reference)
	o = o.textIfAny("response_code", p.ResponseCode).textIfAny("approval_code", p.ApprovalCode)
	o = o.textIfAny("eci", p.ECI).textIfAny("attention", p.Attention).time("created_at", p.CreatedAt, createdAs)
	o = o.stages("history", p.History)
	if len(p.Refunds) > 0 {
		o = o.value("refunds", p.Refunds)
	}
	if !reflect.ValueOf(&p.extras).Elem().IsZero() {
		if encoded, _ := json.Marshal(&p.extras); len(encoded) > len("{}") { // plain data always encodes
			o = append(append(o, ','), encoded[1:len(encoded)-1]...)
		}
	}
	return o
}

// An object is JSON up to a member of an open object. Each method adds one.
type object []byte

func (o object) name(name string) object {
	if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), name...), '"', ':')
}

// value is for what is rare.
func (o object) value(name string, value any) object {
	encoded, _ := json.Marshal(value) // plain data always encodes
	return append(o.name(name), encoded...)
}

func (o object) text(name, text string) object {
	for _, c := range []byte(text) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			return o.value(name, text)
		}
	}
	return append(append(append(o.name(name), '"'), text...), '"')
}

func (o object) textIfAny(name, text string) object {
	if text == "" {
		return o
	}
	return o.text(name, text)
}

func (o object) bytesIfAny(name string, data []byte) object {
	if len(data) == 0 {
		return o
	}
	return append(base64.StdEncoding.AppendEncode(append(o.name(name), '"'), data), '"')
}

func (o object) number(name string, number int64) object {
	return strconv.AppendInt(o.name(name), number, 10)
}

func (o object) flag(name string, set bool) object {
	if !set {
		return o
	}
	return append(o.name(name), "true"...)
}

func (o object) time(name string, t time.Time, layout string) object {
	return append(t.AppendFormat(append(o.name(name), '"'), layout), '"')
}

func (o object) stages(name string, stages []stage) object {
	if len(stages) == 0 {
		return o.value(name, stages)
	}
	o = append(o.name(name), '[')
	for i, s := range stages {
		if i > 0 {
			o = append(o, ',')
		}
		o = append(o, '{').text("status", s.Status).time("at", s.At, time.RFC3339Nano).textIfAny("reason", s.Reason).textIfAny("by", s.By)
		if s.Milliseconds != nil {
			o = o.number("duration_ms", *s.Milliseconds)
		}
		o = append(o, '}')
	}
	return append(o, ']')
}

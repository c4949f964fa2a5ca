package simulator

import "time"

func (a *Acquirer) capture(key, reference string, amount int64) verdict {
	entry := a.entries[key]
	switch {
	case entry == nil || a.options.AcknowledgeUnknown:
		return a.unknown()
	case has(entry.Captures, reference):
		return verdict{code: "94"}
	case amount <= 0 || amount > entry.Held:
		return entry.refuse()
	}
	entry.Captures = append(entry.Captures, Movement{Reference: reference, Amount: amount, Time: time.Now().UTC()})
	entry.Held, entry.Captured = entry.Held-amount, entry.Captured+amount
	return verdict{code: "00"}
}

// release names the amount that stays, so a repeat, or one that a lower one has overtaken, frees nothing more.
func (a *Acquirer) release(key string, amount, stays int64) verdict {
	entry := a.entries[key]
	switch {
	case entry == nil || a.options.AcknowledgeUnknown:
		return a.unknown()
	case !entry.Hold || amount != entry.Amount || stays <= 0 || stays > amount || stays < entry.Captured:
		return entry.refuse()
	}
	entry.free(entry.Held + entry.Captured - stays)
	return verdict{code: "00"}
}

func (e *Entry) free(amount int64) {
	if amount <= 0 {
		return
	}
	if e.Released == 0 {
		e.ReleasedAt = time.Now().UTC()
	}
	e.Held, e.Released = e.Held-amount, e.Released+amount
}

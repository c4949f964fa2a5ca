package iso

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// The element Replacement begins with the amount that stays.
const replacementSize, amountSize = 42, 12

// Abilities are all but those that the settings say the host lacks.
func (c *Client) Abilities() acquirer.Abilities {
	return acquirer.Abilities{Verify: !c.lacks("verify"), MerchantInitiated: !c.lacks("merchant_initiated")}
}

func (c *Client) lacks(ability string) bool { return slices.Contains(c.settings.Lacks, ability) }

// Capture sends an 0220 or 0200, or its repeat.
func (c *Client) Capture(ctx context.Context, q acquirer.Capture) (acquirer.Answer, error) {
	return c.send(ctx, c.codes.capture, call{request: c.capture(q), match: c.settings.Messages.Capture.Match})
}

// Release sends a partial reversal, unless the host frees the rest of a hold by itself.
func (c *Client) Release(ctx context.Context, r acquirer.Release) (acquirer.Answer, error) {
	if c.settings.Release == releaseByHost {
		return acquirer.Answer{Outcome: acquirer.Approved}, nil
	}
	return c.send(ctx, c.codes.release, call{request: c.release(r), match: c.settings.Messages.Release.Match})
}

func (c *Client) capture(q acquirer.Capture) Message {
	fields := c.describe(q.Payment, q.Message, c.settings.Messages.Capture)
	fields[Amount] = strconv.FormatInt(q.Amount, 10)
	c.nameOriginal(fields, q.Payment, q.ApprovalCode)
	c.settings.Marks.ofCapture(q.Final).apply(fields, c.settings.PrivateField)
	return Message{Type: repeated(c.settings.Capture, q.Repeat), Fields: fields}
}

func (c *Client) release(r acquirer.Release) Message {
	r.Trace = cmp.Or(r.Trace, releaseTrace(r))
	fields := c.undo(r.Reversal, c.settings.Messages.Release)
	unused := min(c.codec.elements[Replacement].size, replacementSize) - amountSize // for a settlement amount and fees
	fields[Replacement] = fmt.Sprintf("%0*d", amountSize, r.Captured) + strings.Repeat("0", max(0, unused))
	return Message{Type: repeated(c.settings.Release, r.Repeat), Fields: fields}
}

// releaseTrace is the same for every copy of a release, from whichever node. It differs from that of
// the payment's full reversal and of its release down to another amount: under one number, a host
// would call the later a duplicate, and a late answer to the earlier would pass for its own. It lies
// far from the payment's, and so from the numbers that are being given out.
func releaseTrace(r acquirer.Release) int {
	const traces, nearest, spread = 999_999, 250_000, 499_979 // a prime, which no round amount is a multiple of
	return (r.Payment.Trace+nearest+int(r.Captured%spread))%traces + 1
}

// Stays returns the amount that a reversal leaves in place, which is 0 for a full one.
func Stays(m Message) int64 {
	replacement := m.Fields[Replacement]
	stays, _ := strconv.ParseInt(replacement[:min(len(replacement), amountSize)], 10, 64) // 0 if there is none
	return stays
}

// isPartOf reports whether an amount is what a release frees, or what it leaves. Hosts answer with either.
func isPartOf(release Message, echoed string) bool {
	whole, _ := strconv.ParseInt(release.Fields[Amount], 10, 64) // our own digits
	amount, err := strconv.ParseInt(echoed, 10, 64)
	stays := Stays(release)
	return err == nil && stays > 0 && (amount == stays || amount == whole-stays)
}

func sameReplacement(_ layout, sent, echoed string) bool {
	return strings.HasPrefix(echoed, sent[:min(len(sent), amountSize)])
}

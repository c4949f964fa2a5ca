package iso

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/bojanz/currency"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// memo records the identity under which an authorization goes out. A host finds the original by
// it, so the reversal must repeat it even if the settings have changed in between.
func (c *Client) memo() string { return c.settings.AcquirerID + "/" + c.settings.Terminal }

func readMemo(memo string) (acquirerID, terminal string) {
	acquirerID, terminal, _ = strings.Cut(memo, "/")
	return acquirerID, terminal
}

func transmissionTime(t time.Time) string { return t.UTC().Format("0102150405") }

// describe returns the elements that every message about a payment has.
func (c *Client) describe(p acquirer.Payment, m acquirer.Message, own Elements) map[int]string {
	acquirerID, terminal := readMemo(p.Memo)
	numericCurrency, _ := currency.GetNumericCode(p.Currency) // the plugin admits only known ones
	local := m.Time.In(c.zone)
	fields := map[int]string{
		CardNumber:       p.Card.Number,
		ProcessingCode:   "000000",
		Amount:           strconv.FormatInt(p.Amount, 10),
		TransmissionTime: transmissionTime(m.Time),
		Trace:            strconv.Itoa(m.Trace),
		LocalTime:        local.Format("150405"),
		LocalDate:        local.Format("0102"),
		Expiry:           p.Card.Expiry,
		AcquirerID:       acquirerID,
		Reference:        m.Reference,
		Terminal:         terminal,
		Merchant:         p.Merchant,
		Currency:         numericCurrency,
	}
	maps.Copy(fields, own.Constants)
	return fields
}

func (c *Client) authorization(a acquirer.Authorization) Message {
	fields := c.describe(a.Payment, a.Message, c.settings.Messages.Authorization)
	c.settings.Marks.of(a.Payment).apply(fields, c.settings.PrivateField)
	// The 1987 edition has no element for these, so they go into a private one as subelements.
	private := subelement("92", a.VerificationCode)
	if s := a.ThreeDS; s != nil {
		private += subelement("42", s.ECI) + subelement("43", s.Cryptogram) +
			subelement("44", s.TransactionID) + subelement("66", s.Version)
	}
	fields[c.settings.PrivateField] += private
	if number := c.settings.PaymentIDField; number != 0 {
		fields[number] += a.ID
	}
	return Message{Type: "0100", Fields: fields}
}

func subelement(tag, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf("%s%02d%s", tag, len(value), value)
}

// reversal keeps the original's trace number and reference, so that every repeat, from whichever
// node, is the same request to the host. Only a host that refuses that gets another trace number.
func (c *Client) reversal(r acquirer.Reversal) Message {
	return Message{Type: repeated(c.settings.Reversal, r.Repeat), Fields: c.undo(r, c.settings.Messages.Reversal)}
}

// undo returns the elements that a reversal and a release share.
func (c *Client) undo(r acquirer.Reversal, own Elements) map[int]string {
	message := r.Payment.Message
	message.Trace = cmp.Or(r.Trace, message.Trace)
	fields := c.describe(r.Payment, message, own)
	fields[TransmissionTime] = transmissionTime(time.Now())
	c.nameOriginal(fields, r.Payment, r.ApprovalCode)
	return fields
}

func (c *Client) refund(r acquirer.Refund) Message {
	fields := c.describe(r.Payment, r.Message, c.settings.Messages.Refund)
	fields[Amount] = strconv.FormatInt(r.Amount, 10)
	c.nameOriginal(fields, r.Payment, r.ApprovalCode)
	return Message{Type: repeated("0220", r.Repeat), Fields: fields}
}

func (c *Client) nameOriginal(fields map[int]string, p acquirer.Payment, approvalCode string) {
	acquirerID, _ := readMemo(p.Memo)
	fields[ApprovalCode] = c.codec.fitting(ApprovalCode, approvalCode) // a garbled one must not keep the message back
	fields[OriginalData] = fmt.Sprintf("0100%06d%s%s%011d", p.Trace, transmissionTime(p.Time), zeroFill(acquirerID, 11), 0)
}

func repeated(messageType string, repeat bool) string {
	if repeat {
		return messageType[:3] + "1"
	}
	return messageType
}

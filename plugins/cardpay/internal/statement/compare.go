package statement

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/paygrid/paygrid/plugin"
)

// An Item is a payment, a capture or a refund as the grid has it.
type Item struct {
	ID, Reference, Status string
	Amount                int64
	Currency              string
	Capture, Refund       bool
	Moved                 bool // money has moved for good: it is confirmed, captured or refunded
	Open                  bool // it has not finished
	InDay                 bool // it was made on the statement's day
}

// A Report is the result of a comparison.
type Report struct {
	Lines     int `json:"lines"`
	Agreed    int `json:"agreed"`     // payments and refunds, of the day or in the statement
	OfDay     int `json:"of_day"`     // those in the statement that the grid has under its day
	OtherDays int `json:"other_days"` // and under another day
	// UnknownVoid counts the references that the grid lacks, and whose lines moved nothing.
	UnknownVoid int          `json:"unknown_void"`
	Differences []Difference `json:"differences"`
}

// A Difference is one reference on which the two accounts disagree.
type Difference struct {
	Reference string `json:"reference"`
	ID        string `json:"id,omitempty"`
	Line      int    `json:"line,omitempty"`
	Kind      string `json:"kind"`
	Grid      string `json:"grid,omitempty"`
	Statement string `json:"statement,omitempty"`
}

// Compare matches lines with items by reference. An item of another day is compared if the statement
// has it, so that a payment made just before the acquirer's midnight raises no alarm on the next day.
func Compare(lines []Line, items []Item, options Options) (Report, error) {
	report, byReference := Report{Lines: len(lines), Differences: []Difference{}}, map[string][]Line{}
	for _, line := range lines {
		byReference[line.Reference] = append(byReference[line.Reference], line)
	}
	refileRefunds(byReference, items, options)
	refileCaptures(byReference, items, options)
	for _, item := range items {
		own := byReference[item.Reference]
		delete(byReference, item.Reference)
		switch {
		case len(own) == 0 && !item.InDay:
			continue
		case !item.InDay:
			report.OtherDays++
		case len(own) > 0:
			report.OfDay++
		}
		kind, err := judge(item, own, options)
		if err != nil {
			return report, masked(err)
		}
		if kind == "" {
			report.Agreed++
			continue
		}
		difference := describe(kind, item.Reference, own)
		difference.ID, difference.Grid = item.ID, fmt.Sprintf("%s %d %s", item.Status, item.Amount, item.Currency)
		report.Differences = append(report.Differences, difference)
	}
	for reference, own := range byReference {
		if movedNothing(own) {
			report.UnknownVoid++
		} else {
			report.Differences = append(report.Differences, describe("not_in_grid", reference, own))
		}
	}
	slices.SortFunc(report.Differences, func(a, b Difference) int { return cmp.Or(cmp.Compare(a.Reference, b.Reference), a.Line-b.Line) })
	return report, nil
}

// refileRefunds serves the statements that show a refund under its payment's reference. Such a line
// goes to a refund of that amount which has no line of its own. If none is left and the payment is
// wholly refunded, a lone "refunded" line is the charge itself, under its latest status.
func refileRefunds(byReference map[string][]Line, items []Item, options Options) {
	refunds := map[string][]Item{}
	for _, item := range items {
		if item.Refund && item.Moved {
			refunds[item.ID] = append(refunds[item.ID], item)
		}
	}
	for _, payment := range items {
		own := byReference[payment.Reference]
		if payment.Refund || len(own) == 0 {
			continue
		}
		left := payment.Amount
		for _, inDay := range []bool{true, false} { // the day's refunds have the first claim
			for _, refund := range refunds[payment.ID] {
				if refund.InDay != inDay {
					continue
				}
				left -= refund.Amount
				i := slices.IndexFunc(own, func(l Line) bool {
					minor, err := l.amount.minorUnits(refund.Currency, options)
					return l.paysBack() && err == nil && minor == refund.Amount
				})
				if i >= 0 && byReference[refund.Reference] == nil && (inDay || !payment.InDay || len(own) > 1) {
					byReference[refund.Reference] = []Line{own[i]}
					own = slices.Delete(own, i, i+1)
				}
			}
		}
		if len(own) == 1 && left == 0 && payment.Moved && own[0].Status == Refunded && !own[0].amount.negative {
			own[0].Status = Charged
		}
		byReference[payment.Reference] = own
	}
}

// describe shows up to three of the lines, and gives the number of the last.
func describe(kind, reference string, lines []Line) Difference {
	difference := Difference{Reference: plugin.MaskCardNumbers(reference), Kind: kind}
	var shown []string
	if len(lines) > 3 {
		shown, lines = []string{fmt.Sprint(len(lines)-3, " more")}, lines[len(lines)-3:]
	}
	for _, line := range lines {
		difference.Line = line.Number
		shown = append(shown, strings.TrimSpace(fmt.Sprint(line.Status, " ", plugin.MaskCardNumbers(line.amount.text), " ", line.currency)))
	}
	difference.Statement = strings.Join(shown, ", ")
	return difference
}

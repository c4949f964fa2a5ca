package statement

import (
	"cmp"
	"fmt"
	"slices"
)

// An Item is a payment or a refund as the grid has it.
type Item struct {
	ID, Reference, Status string
	Amount                int64
	Currency              string
	Refund                bool
	Moved                 bool // money has moved for good: it is confirmed, or refunded
	Open                  bool // it has not finished
	InDay                 bool // it was made on the statement's day
}

// A Report is the result of a comparison.
type Report struct {
	Lines       int          `json:"lines"`
	Agreed      int          `json:"agreed"`     // payments and refunds, of the day or in the statement
	OtherDays   int          `json:"other_days"` // those in the statement that the grid has under another day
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
	for _, item := range items {
		own := byReference[item.Reference]
		delete(byReference, item.Reference)
		if !item.InDay && own == nil {
			continue
		}
		if !item.InDay {
			report.OtherDays++
		}
		kind, err := judge(item, own, options)
		if err != nil {
			return report, err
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
		// A negative line alone may be a refund that the grid never made.
		if len(standing(own, false)) > 0 || len(own) == 1 && len(standing(own, true)) > 0 {
			report.Differences = append(report.Differences, describe("not_in_grid", reference, own))
		}
	}
	slices.SortFunc(report.Differences, func(a, b Difference) int { return cmp.Compare(a.Reference, b.Reference) })
	return report, nil
}

// standing returns the lines of one reference that moved money and were not undone. A statement may
// show a reversal as the status of the charge's line, or as a line of its own.
func standing(lines []Line, ofRefund bool) []Line {
	var moved []Line
	undone := 0
	hasCharge := slices.ContainsFunc(lines, func(l Line) bool { return l.Status == Charged })
	for _, line := range lines {
		switch {
		case line.Status == Declined:
		case line.Status == Reversed, line.amount.negative && !ofRefund && line.Status != Refunded:
			undone++
		case line.Status == Refunded && !ofRefund && hasCharge: // listed under its payment's reference
		default:
			moved = append(moved, line)
		}
	}
	return moved[min(undone, len(moved)):]
}

// judge returns the kind of difference, or "" for none.
func judge(item Item, lines []Line, options Options) (string, error) {
	moved := standing(lines, item.Refund)
	switch {
	case len(moved) > 1:
		return "duplicate", nil
	case len(moved) == 1 && item.Open:
		return "still_open", nil
	case len(moved) == 1 && !item.Moved:
		return "wrongly_charged", nil
	case !item.Moved:
		return "", nil
	case lines == nil:
		return "not_in_statement", nil
	case len(moved) == 0:
		return "not_charged", nil
	}
	minor, err := moved[0].amount.minorUnits(item.Currency, options)
	if err != nil {
		return "", fmt.Errorf("line %d: %w", moved[0].Number, err)
	}
	if minor != item.Amount {
		return "amount", nil
	}
	return "", nil
}

func describe(kind, reference string, lines []Line) Difference {
	difference := Difference{Reference: reference, Kind: kind}
	if len(lines) > 0 {
		last := lines[len(lines)-1]
		difference.Line, difference.Statement = last.Number, string(last.Status)+" "+last.amount.text
	}
	return difference
}

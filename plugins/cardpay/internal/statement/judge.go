package statement

import (
	"fmt"
	"slices"
)

// paysBack reports whether the line moved money to the cardholder.
func (l Line) paysBack() bool {
	return l.Status == Refunded || l.Status == Charged && l.amount.negative
}

// A tally counts the lines of one reference by what they did.
type tally struct {
	along    int // moved money the way that the payment or refund does
	against  int // moved it the other way
	reversed int // the status of the movement's own line, or a line that undoes it
}

func tallyOf(lines []Line, ofRefund bool) (t tally) {
	for _, line := range lines {
		switch {
		case line.Status == Declined:
		case line.Status == Reversed:
			t.reversed++
		case line.paysBack() == ofRefund:
			t.along++
		default:
			t.against++
		}
	}
	return t
}

// judge returns the kind of difference, or "" for none.
func judge(item Item, lines []Line, options Options) (string, error) {
	t := tallyOf(lines, item.Refund)
	undone := t.against + t.reversed
	standing := t.along - undone
	switch {
	case t.against > 0 && t.along == 0 && (item.InDay || item.Moved): // else it undoes a line of an earlier statement
		return "direction", nil
	case !item.Refund && slices.ContainsFunc(lines, func(l Line) bool { return l.Status == Refunded }):
		return "wrongly_refunded", nil
	case standing > 1, undone > max(t.along, 1):
		return "duplicate", nil
	case standing == 1 && item.Open:
		return "still_open", nil
	case standing == 1 && !item.Moved:
		return "wrongly_charged", nil
	case item.Moved && len(lines) == 0:
		return "not_in_statement", nil
	case item.Moved && standing < 1:
		return "not_charged", nil
	}
	// The counts agree, which proves nothing unless each line is for the whole amount.
	for _, line := range lines {
		if line.Status == Declined {
			continue
		}
		if !line.mayBeIn(item.Currency) {
			return "currency", nil
		}
		minor, err := line.amount.minorUnits(item.Currency, options)
		if err != nil {
			return "", fmt.Errorf("line %d: %w", line.Number, err)
		}
		if voided := minor == 0 && t.along == 0; minor != item.Amount && !voided && !line.summed {
			return "amount", nil
		}
	}
	return "", nil
}

// movedNothing judges the lines of a reference that the grid lacks, and whose currency it cannot know.
func movedNothing(lines []Line) bool {
	lines = slices.DeleteFunc(slices.Clone(lines), func(l Line) bool { return l.Status == Declined })
	t := tallyOf(lines, false)
	if len(lines) == 1 {
		return t.reversed == 1 && !lines[0].amount.negative
	}
	return t.along == t.against+t.reversed && !slices.ContainsFunc(lines, func(l Line) bool {
		return l.amount.number != lines[0].amount.number || l.currency != lines[0].currency
	})
}

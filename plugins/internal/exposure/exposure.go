// Package exposure owns what a payment plugin says about the money that is owed or needs an operator.
package exposure

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/paygrid/paygrid/internal/base/minor"
)

// The levels of a Finding, as the console's banner has them.
const (
	Danger  = "danger"
	Warning = "warning"
)

// A Finding is a reason for an operator to look.
type Finding struct {
	Level string `json:"level"`
	Text  string `json:"text"`
}

// A Sum is the payments of one currency.
type Sum struct {
	Currency string `json:"currency"` // empty for a payment of which only the ID is known
	Payments int    `json:"payments"`
	Amount   int64  `json:"amount"` // in minor units
}

// Sums are in the order of their currencies.
type Sums []Sum

// Add counts more payments.
func (s *Sums) Add(more Sum) {
	i, found := slices.BinarySearchFunc(*s, more, func(a, b Sum) int { return strings.Compare(a.Currency, b.Currency) })
	if !found {
		*s = slices.Insert(*s, i, Sum{Currency: more.Currency})
	}
	(*s)[i].Payments += more.Payments
	(*s)[i].Amount += more.Amount
}

// Payments counts those of all currencies.
func (s Sums) Payments() (count int) {
	for _, sum := range s {
		count += sum.Payments
	}
	return count
}

// Describe gives as much as "2 card payments (7,700 JPY + 19.99 USD)".
func (s Sums) Describe(kind string) string {
	amounts := map[string]int64{}
	for _, sum := range s {
		amounts[sum.Currency] = sum.Amount
	}
	count := s.Payments()
	return fmt.Sprintf("%s %s %s (%s)", humanize.Comma(int64(count)), kind, english.PluralWord(count, "payment", ""), minor.Format(amounts))
}

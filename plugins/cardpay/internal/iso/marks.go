package iso

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

// HoldCondition in the element Condition is the usual mark of a hold: a pre-authorization.
const HoldCondition = "06"

// A Mark is how a message tells the host that it is of a special kind.
type Mark struct {
	// Values by element.
	Constants map[int]string `yaml:"constants"`
	// Subelements of `private_field`, by tag.
	Subelements map[string]string `yaml:"subelements"`
}

// Marks are nil where the default holds. An empty one leaves its messages unmarked.
type Marks struct {
	// A payment that saves its card.
	SavesCard *Mark `yaml:"saves_card"`
	// A payment with a saved card.
	CardOnFile *Mark `yaml:"card_on_file"`
	// A payment that the merchant began.
	MerchantInitiated *Mark `yaml:"merchant_initiated"`
	// A card check.
	Verify *Mark `yaml:"verify"`
	// A hold.
	Hold *Mark `yaml:"hold"`
	// A capture that others may follow.
	PartialCapture *Mark `yaml:"partial_capture"`
	// The last capture.
	FinalCapture *Mark `yaml:"final_capture"`
}

func (m *Marks) complete() error {
	m.SavesCard = cmp.Or(m.SavesCard, &Mark{Subelements: map[string]string{"22": "C101"}})
	m.CardOnFile = cmp.Or(m.CardOnFile, &Mark{Constants: map[int]string{entryMode: "100"}})
	m.MerchantInitiated = cmp.Or(m.MerchantInitiated, &Mark{Subelements: map[string]string{"22": "M101"}})
	m.Hold = cmp.Or(m.Hold, &Mark{Constants: map[int]string{Condition: HoldCondition}})
	for _, mark := range m.all() {
		if err := mark.check(); err != nil {
			return err
		}
	}
	return nil
}

// all returns the marks that are set.
func (m *Marks) all() []*Mark {
	all := []*Mark{m.SavesCard, m.CardOnFile, m.MerchantInitiated, m.Verify, m.Hold, m.PartialCapture, m.FinalCapture}
	return slices.DeleteFunc(all, func(mark *Mark) bool { return mark == nil })
}

// of lays a payment's marks over each other. The hold's comes last: without it the host would charge.
func (m *Marks) of(p acquirer.Payment) (merged Mark) {
	merged.add(m.SavesCard, p.SavesCard)
	merged.add(m.CardOnFile, p.CardOnFile)
	merged.add(m.MerchantInitiated, p.MerchantInitiated)
	merged.add(m.Verify, isCheck(p))
	merged.add(m.Hold, p.Hold)
	return merged
}

func (m *Marks) ofCapture(final bool) (merged Mark) {
	merged.add(m.PartialCapture, !final)
	merged.add(m.FinalCapture, final)
	return merged
}

func isCheck(p acquirer.Payment) bool { return p.Amount == 0 }

func (m *Mark) check() error {
	for tag, value := range m.Subelements {
		if len(tag) != 2 || len(value) > 99 {
			return fmt.Errorf("marks has the subelement %q; a tag has 2 characters, and a value at most 99", tag)
		}
	}
	return checkNumbers("marks", slices.Collect(maps.Keys(m.Constants))...)
}

func (m *Mark) add(other *Mark, applies bool) {
	if applies && other != nil {
		m.Constants, m.Subelements = overlay(m.Constants, other.Constants), overlay(m.Subelements, other.Subelements)
	}
}

func (m Mark) apply(fields map[int]string, privateField int) {
	maps.Copy(fields, m.Constants)
	if len(m.Subelements) == 0 {
		return // which spares a plain payment the sort's allocations
	}
	for _, tag := range slices.Sorted(maps.Keys(m.Subelements)) {
		fields[privateField] += subelement(tag, m.Subelements[tag])
	}
}

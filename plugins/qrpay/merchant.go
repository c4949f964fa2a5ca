package qrpay

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/bojanz/currency"

	"github.com/paygrid/paygrid/config"
	"github.com/paygrid/paygrid/plugin"
	"github.com/paygrid/paygrid/plugins/qrpay/emv"
)

// maxAmount, in minor units, fits the 13 characters of a code's amount in any currency.
const maxAmount = 999_999_999_999

var merchantID = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,39}$`)

// A merchant is a shop as it was registered. It is what a customer is shown, whatever a code says.
type merchant struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	City      string `json:"city"`
	LocalName string `json:"local_name,omitempty"`
	Language  string `json:"language,omitempty"`
	Postcode  string `json:"postcode,omitempty"`
	Country   string `json:"country"`
	Currency  string `json:"currency"` // alphabetic
	Category  string `json:"category"`
	JPQR      bool   `json:"jpqr,omitempty"`       // the ID is then the store ID
	MaxAmount int64  `json:"max_amount,omitempty"` // of one payment, in minor units
	// System is the calling system whose tenants' tokens reach the merchant. A QR payment is made by
	// a customer and has no system of its own.
	System string `json:"system,omitempty"`
}

// register stores a merchant if a code can be made for it.
func (s *service) register(ctx context.Context, id string, m merchant) (merchant, error) {
	m.Country, m.Currency, m.Language = strings.ToUpper(m.Country), strings.ToUpper(m.Currency), strings.ToUpper(m.Language)
	switch {
	case !merchantID.MatchString(id):
		return m, errMerchantID
	case m.ID != "" && m.ID != id:
		return m, errInvalid.With("id: differs from the one in the path")
	case m.Currency == "" || !currency.IsValid(m.Currency):
		return m, errInvalid.With("currency: must be an ISO 4217 code such as JPY")
	case m.MaxAmount < 0 || m.MaxAmount > maxAmount:
		return m, errInvalid.With("max_amount: must be from 1 to %d minor units, or left out", int64(maxAmount))
	}
	if err := s.checkSystem(m.System); err != nil {
		return m, err
	}
	m.ID = id
	current := s.setup.Load()
	if _, err := m.payload(current.Scheme, 0); err != nil {
		return m, err
	}
	_, err := s.merchants.Update(ctx, id, func(old merchant, found bool) (merchant, error) {
		refusal := cmp.Or(plugin.RefuseCardNumber("name", m.Name), plugin.RefuseCardNumber("city", m.City), plugin.RefuseCardNumber("local_name", m.LocalName))
		if !found && !slices.Contains(current.AllowCardLike, "merchant") { // a registered ID is in printed codes
			refusal = cmp.Or(refusal, plugin.RefuseCardNumber("id", id))
		}
		auditMerchant(ctx, old, m)
		return m, refusal
	})
	return m, err
}

func (s *service) checkSystem(system string) error {
	if system == "" {
		return nil
	} else if err := config.CheckOwner(system); err != nil {
		return errInvalid.With("system: %v", err)
	}
	return cmp.Or(plugin.RefuseCardNumber("system", system), s.needFormat2("system"))
}

// merchant is the way to all of a merchant's data, so here another tenant's does not exist.
func (s *service) merchant(ctx context.Context, id string) (merchant, error) {
	if !merchantID.MatchString(id) {
		return merchant{}, errUnknownMerchant
	}
	m, found, err := s.merchants.Get(ctx, id)
	if err == nil && (!found || !m.isShownIn(ctx)) {
		return merchant{}, errUnknownMerchant
	}
	return m, err
}

func (m *merchant) isShownIn(ctx context.Context) bool {
	return plugin.CallerOf(ctx).Owns(m.System, m.ID)
}

// merchantOf finds the merchant of a code, which may hold the accounts of other schemes too.
func (s *service) merchantOf(ctx context.Context, code emv.Code) (merchant, error) {
	if account, ours := code.Account(s.setup.Load().Scheme); ours {
		return s.merchant(ctx, account.Field("01"))
	}
	m, err := s.merchant(ctx, code.StoreID())
	if err == nil && !m.JPQR {
		err = errUnknownMerchant
	}
	return m, err
}

// payload returns the text of the merchant's code. With an amount of 0 the customer types one.
func (m *merchant) payload(scheme string, amount int64) (string, error) {
	code := emv.Code{
		Initiation: emv.Static, Category: m.Category, Currency: m.numericCurrency(), Country: m.Country,
		MerchantName: m.Name, MerchantCity: m.City, Postcode: m.Postcode,
		Accounts: []emv.Account{{ID: "26", Scheme: scheme, Fields: []emv.Object{{ID: "01", Value: m.ID}}}},
		Local:    emv.Local{Language: m.Language, Name: m.LocalName},
	}
	if amount != 0 {
		price, _ := currency.NewAmountFromInt64(amount, m.Currency) // register checked the currency
		code.Amount = price.Number()
	}
	var err error
	if m.JPQR {
		if code.Accounts[0], err = emv.JPQRAccount(m.ID); err != nil {
			return "", errInvalid.With("id: %v", err)
		}
	}
	var payload string
	if err = code.Localize(); err == nil {
		payload, err = emv.Encode(code)
	}
	if err != nil {
		return "", errInvalid.With("no code can be made for this merchant: %v", err)
	}
	return payload, nil
}

func (m *merchant) numericCurrency() string {
	numeric, _ := currency.GetNumericCode(m.Currency) // register checked it
	return numeric
}

// takes refuses an amount that the merchant does not.
func (m *merchant) takes(amount int64) error {
	if most := cmp.Or(m.MaxAmount, maxAmount); amount < 1 || amount > most {
		return errBadAmount.With("amount: must be from 1 to %d minor units of %s", most, m.Currency)
	}
	return nil
}

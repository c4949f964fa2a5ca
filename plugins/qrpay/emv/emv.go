// Package emv owns the text of EMVCo merchant-presented QR codes, JPQR among them. Decode takes
// what real codes do, and reports their departures from the rules as warnings. Encode refuses
// whatever Decode would warn of.
//
// The CRC finds damage, not forgery: trust your own record of a merchant, not a code's text.
package emv

import "strings"

// The values of Code.Initiation.
const (
	Static  = "11" // shown for many payments
	Dynamic = "12" // made for one
)

// A Code holds a payload's values as they stand in it. An empty one is absent.
type Code struct {
	Format       string    `json:"format"`
	Initiation   string    `json:"initiation"`
	Accounts     []Account `json:"accounts"`
	Category     string    `json:"category"` // ISO 18245
	Currency     string    `json:"currency"` // ISO 4217, numeric
	Amount       string    `json:"amount"`   // in major units
	Tip          string    `json:"tip,omitempty"`
	FixedFee     string    `json:"fixed_fee,omitempty"`
	PercentFee   string    `json:"percent_fee,omitempty"`
	Country      string    `json:"country"`
	MerchantName string    `json:"merchant_name"`
	MerchantCity string    `json:"merchant_city"`
	Postcode     string    `json:"postcode,omitempty"`
	Extra        []Object  `json:"extra,omitempty"` // what 62 holds
	Local        Local     `json:"local,omitzero"`
	Other        []Object  `json:"other,omitempty"` // 65 to 99, which are not always nested
	// Warnings are set by Decode, and ignored by Encode.
	Warnings []string `json:"warnings"`
}

// An Object is a two-digit ID with its value.
type Object struct {
	ID    string `json:"id"`
	Value string `json:"value"`
}

// An Account says where the money goes. IDs 02 to 25 have a Value, and 26 to 51 a Scheme and Fields.
type Account struct {
	ID     string   `json:"id"`
	Value  string   `json:"value,omitempty"`
	Scheme string   `json:"scheme,omitempty"`
	Fields []Object `json:"fields,omitempty"`
}

// Local names the merchant in its own language.
type Local struct {
	Language string   `json:"language"` // ISO 639-1
	Name     string   `json:"name"`
	City     string   `json:"city,omitempty"`
	Other    []Object `json:"other,omitempty"`
}

// Account returns the first account of a scheme, whose letter case does not count.
func (c *Code) Account(scheme string) (Account, bool) {
	for _, account := range c.Accounts {
		if strings.EqualFold(account.Scheme, scheme) {
			return account, true
		}
	}
	return Account{}, false
}

// Field returns the value of one of the account's fields, or "".
func (a Account) Field(id string) string {
	for _, field := range a.Fields {
		if field.ID == id {
			return field.Value
		}
	}
	return ""
}

// The IDs that have a structure of their own.
const (
	firstAccount  = "02"
	firstTemplate = "26"
	lastAccount   = "51"
	extraID       = "62"
	crcID         = "63"
	localID       = "64"
	firstOther    = "65"
)

// plain returns the places of the values that have none, by ID.
func (c *Code) plain() map[string]*string {
	return map[string]*string{
		"00": &c.Format, "01": &c.Initiation, "52": &c.Category, "53": &c.Currency, "54": &c.Amount,
		"55": &c.Tip, "56": &c.FixedFee, "57": &c.PercentFee, "58": &c.Country,
		"59": &c.MerchantName, "60": &c.MerchantCity, "61": &c.Postcode,
	}
}

func (l *Local) plain() map[string]*string {
	return map[string]*string{"00": &l.Language, "01": &l.Name, "02": &l.City}
}

// crcHeader is the last of the text that the CRC covers.
const crcHeader = crcID + "04"

// checksum is CRC-16/CCITT-FALSE over the UTF-8 bytes.
func checksum(text string) uint16 {
	crc := uint16(0xFFFF)
	for i := range len(text) {
		crc ^= uint16(text[i]) << 8
		for range 8 {
			crc = crc<<1 ^ crc>>15*0x1021
		}
	}
	return crc
}

func isDigits(text string, count int) bool {
	return len(text) == count && strings.Trim(text, "0123456789") == ""
}

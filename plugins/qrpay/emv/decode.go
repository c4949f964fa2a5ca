package emv

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxPayload is the most bytes that Decode reads, which is more than a QR symbol holds of text.
const MaxPayload = 8 << 10

// Decode reads a payload, which may end in white space and start with a byte order mark. It refuses
// a wrong CRC, broken framing and a code with no account.
func Decode(payload string) (Code, error) {
	if len(payload) > MaxPayload {
		return Code{}, errors.New("the code is longer than the limit of 8 KiB")
	}
	payload = strings.TrimRightFunc(strings.TrimPrefix(payload, "\uFEFF"), unicode.IsSpace)
	if payload == "" {
		return Code{}, errors.New("the code is empty")
	} else if !utf8.ValidString(payload) {
		return Code{}, errors.New("the code is not UTF-8 text: it is cut short, or in another encoding")
	}
	objects, err := unframe(payload)
	if err != nil {
		return Code{}, err
	} else if len(objects) == 0 || objects[0].ID != "00" {
		return Code{}, errStart
	}
	code := Code{Warnings: []string{}}
	places := code.plain()
	for _, object := range objects {
		if object.Value == "" {
			code.warn("object %s is empty", object.ID)
		} else if place := places[object.ID]; place != nil {
			*place = object.Value
		} else if err := code.take(object); err != nil {
			return Code{}, fmt.Errorf("template %s is %w", object.ID, err)
		}
	}
	if len(code.Accounts) == 0 {
		return Code{}, errors.New("the code names no merchant account (02 to 51), so nobody could be paid")
	}
	code.review(payload)
	return code, nil
}

// take stores an object that has no plain place.
func (c *Code) take(object Object) error {
	switch {
	case object.ID < firstTemplate:
		c.Accounts = append(c.Accounts, Account{ID: object.ID, Value: object.Value})
		return nil
	case object.ID >= firstOther:
		c.Other = append(c.Other, object)
		return nil
	}
	fields, _, err := split(object.Value, "")
	switch object.ID {
	case extraID:
		c.Extra = c.sortOut(object.ID, fields, nil)
	case localID:
		c.Local.Other = c.sortOut(object.ID, fields, c.Local.plain())
	default:
		account := Account{ID: object.ID}
		account.Fields = c.sortOut(object.ID, fields, map[string]*string{"00": &account.Scheme})
		if account.Scheme != "" || account.Fields != nil {
			c.Accounts = append(c.Accounts, account)
		}
	}
	return err
}

// sortOut puts a template's fields in their places, and returns those that have none.
func (c *Code) sortOut(template string, fields []Object, places map[string]*string) (others []Object) {
	for _, field := range fields {
		if field.Value == "" {
			c.warn("field %s of template %s is empty", field.ID, template)
		} else if place := places[field.ID]; place != nil {
			*place = field.Value
		} else {
			others = append(others, field)
		}
	}
	return others
}

func (c *Code) warn(format string, args ...any) {
	c.Warnings = append(c.Warnings, fmt.Sprintf(format, args...))
}

package emv

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// Encode returns the payload, with its objects in the order of their IDs. An empty Format is 01.
// Its error names every rule that the code breaks.
func Encode(code Code) (string, error) {
	code.Format = cmp.Or(code.Format, "01")
	objects, err := code.objects()
	if err != nil {
		return "", err
	}
	payload, err := join(objects)
	if err != nil {
		return "", err
	}
	payload = fmt.Sprintf("%s%s%04X", payload, crcHeader, checksum(payload+crcHeader))
	// Reading it back keeps the two directions to one set of rules.
	if code, err = Decode(payload); err != nil {
		return "", err
	} else if len(code.Warnings) > 0 {
		return "", errors.New(strings.Join(code.Warnings, "; "))
	}
	return payload, nil
}

func (c *Code) objects() ([]Object, error) {
	objects := present(c.plain())
	templates := []template{{extraID, c.Extra}, {localID, append(present(c.Local.plain()), c.Local.Other...)}}
	for _, account := range c.Accounts {
		switch id := account.ID; {
		case id >= firstAccount && id < firstTemplate && account.Scheme == "" && len(account.Fields) == 0:
			objects = append(objects, Object{id, account.Value})
		case id >= firstTemplate && id <= lastAccount && account.Value == "":
			templates = append(templates, template{id, append([]Object{{"00", account.Scheme}}, account.Fields...)})
		default:
			return nil, fmt.Errorf("account %.10q: IDs 02 to 25 take a value, and 26 to 51 a scheme and fields", id)
		}
	}
	for _, template := range templates {
		value, err := join(template.fields)
		if err != nil {
			return nil, fmt.Errorf("template %s: %w", template.id, err)
		} else if value != "" {
			objects = append(objects, Object{template.id, value})
		}
	}
	for _, object := range c.Other {
		if object.ID < firstOther {
			return nil, fmt.Errorf("object %.10q: other objects have the IDs 65 to 99", object.ID)
		}
	}
	return append(objects, c.Other...), nil
}

type template struct {
	id     string
	fields []Object
}

func present(places map[string]*string) (objects []Object) {
	for id, value := range places {
		if *value != "" {
			objects = append(objects, Object{id, *value})
		}
	}
	return objects
}

func join(objects []Object) (string, error) {
	var text strings.Builder
	for _, object := range slices.SortedFunc(slices.Values(objects), func(a, b Object) int { return cmp.Compare(a.ID, b.ID) }) {
		length := utf8.RuneCountInString(object.Value)
		if !isDigits(object.ID, 2) {
			return "", fmt.Errorf("the ID %.10q is not two digits", object.ID)
		} else if length > 99 {
			return "", fmt.Errorf("object %s has %d characters, and holds at most 99", object.ID, length)
		}
		fmt.Fprintf(&text, "%s%02d%s", object.ID, length, object.Value)
	}
	return text.String(), nil
}

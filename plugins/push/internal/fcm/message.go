package fcm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode/utf8"
)

// A Message is FCM's message resource. What lies within its parts is for FCM to judge.
type Message struct {
	Token     string `json:"token,omitempty"`
	FID       string `json:"fid,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Condition string `json:"condition,omitempty"`

	Data         map[string]string `json:"data,omitempty"`
	Notification object            `json:"notification,omitempty"`
	Android      object            `json:"android,omitempty"`
	APNS         object            `json:"apns,omitempty"`
	Webpush      object            `json:"webpush,omitempty"`
	Options      object            `json:"fcm_options,omitempty"`
}

type object = map[string]json.RawMessage

// Target returns whom the message is for.
func (m *Message) Target() string { return cmp.Or(m.Token, m.FID, m.Topic, m.Condition) }

// ParseMessage reads one message. Its errors name a field, and quote no value.
func ParseMessage(data []byte) (*Message, error) {
	if !utf8.Valid(data) {
		return nil, errors.New("not UTF-8: save the file in that encoding")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	m := new(Message)
	err := decoder.Decode(m)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		expected := "text"
		if mismatch.Type.Kind() != reflect.String {
			expected = "a JSON object"
		}
		return nil, fmt.Errorf("%s: expected %s, not %s", cmp.Or(mismatch.Field, "message"), expected, mismatch.Value)
	} else if err != nil {
		return nil, fmt.Errorf(`expected one message on each line, such as {"token":"…","data":{"a":"b"}}: %s`, strings.TrimPrefix(err.Error(), "json: "))
	}
	switch target := m.Target(); {
	case decoder.InputOffset() != int64(len(data)):
		return nil, errors.New("more follows the message: put each on a line of its own")
	case target == "" || len(target) != len(m.Token)+len(m.FID)+len(m.Topic)+len(m.Condition):
		return nil, errors.New("give exactly one of token, fid, topic and condition")
	}
	return m, nil
}

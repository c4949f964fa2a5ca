package statement

import (
	"fmt"
	"maps"
	"strings"
)

// A Status is what a line says happened.
type Status string

// The statuses of a line. Without a column of statuses or kinds every line is Charged.
const (
	Charged  Status = "charged"
	Declined Status = "declined"
	Reversed Status = "reversed"
	Refunded Status = "refunded"
)

// A vocabulary gives the words of the status and kind columns their meanings.
type vocabulary map[string]Status

var usualWords = vocabulary{
	"approved": Charged, "authorized": Charged, "authorised": Charged, "captured": Charged, "charged": Charged, "cleared": Charged,
	"confirmed": Charged, "paid": Charged, "settled": Charged, "success": Charged, "sale": Charged,
	"authorization": Charged, "authorisation": Charged, "capture": Charged, "charge": Charged, "payment": Charged, "purchase": Charged,
	"declined": Declined, "failed": Declined, "rejected": Declined,
	"reversed": Reversed, "reversal": Reversed, "void": Reversed, "voided": Reversed, "cancelled": Reversed, "canceled": Reversed,
	"refunded": Refunded, "refund": Refunded,
}

// newVocabulary adds pairs such as "売上=charged" to the usual words.
func newVocabulary(pairs []string) (vocabulary, error) {
	words, given := maps.Clone(usualWords), vocabulary{}
	for _, pair := range pairs {
		word, meaning, _ := strings.Cut(strings.ToLower(clean(pair)), "=")
		word, status := clean(word), Status(clean(meaning))
		switch {
		case word == "" || status == "" || usualWords[string(status)] != status:
			return nil, fmt.Errorf("--status is %s; write it as WORD=charged, or with refunded, reversed or declined", quoted(pair))
		case given[word] != "" && given[word] != status:
			return nil, fmt.Errorf("--status gives %s two meanings", quoted(word))
		}
		given[word], words[word] = status, status
	}
	return words, nil
}

func (v vocabulary) meaning(what, cell string) (Status, error) {
	if status := v[strings.ToLower(cell)]; status != "" {
		return status, nil
	}
	return "", fmt.Errorf("the %s %s is not known; say what it means with --status WORD=charged, or refunded, reversed or declined; "+
		"if it is no %[1]s, check --%[1]s-column and --encoding", what, quoted(cell))
}

// applyKinds lets the kind column say what it was that a line's status calls a success. Unless it surely
// holds kinds, a column with no known word at all is about something else, such as the card's type.
func (v vocabulary) applyKinds(lines []Line, sure bool) error {
	var unknown error
	for i, line := range lines {
		kind, err := v.meaning("kind", line.kind)
		sure = sure || err == nil
		switch {
		case line.Status != Charged:
		case err == nil:
			lines[i].Status = kind
		case unknown == nil:
			unknown = fmt.Errorf("line %d: %w", line.Number, err)
		}
	}
	if !sure {
		return nil
	}
	return unknown
}

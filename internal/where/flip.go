package where

import "strings"

// A comparisonAt is where one of < <= > >= stands in the text, and where its test begins.
type comparisonAt struct {
	start  int
	symbol token
}

var opposites = map[string]string{"<": ">=", "<=": ">", ">": "<=", ">=": "<"}

// FlipNegated rewrites a predicate to mean what Hazelcast's query optimizer makes of it: NOT a > 5 is
// a <= 5. That is false for null, and true for a list with an element on either side of 5.
func FlipNegated(text string) (string, error) {
	p := parser{text: text}
	if _, _, err := p.parse(); err != nil {
		return "", err
	}
	var out strings.Builder
	copied := 0
	for _, at := range p.negatedComparisons {
		out.WriteString(text[copied:at.start] + "NOT " + text[at.start:at.symbol.start] + opposites[at.symbol.text])
		copied = at.symbol.end
	}
	return out.String() + text[copied:], nil
}

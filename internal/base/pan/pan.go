// Package pan owns the recognition of card numbers in text.
//
// One number in ten passes Luhn's test, so that test alone would condemn order IDs and timestamps.
// A card number also has a brand's first digits and length, has no digit right before or after it,
// and is written in one piece or in even groups. docs/security.md states the rule for users.
package pan

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

const shortest, longest = 14, 19

// A brand is a range of first digits, with the lengths that are issued in it.
type brand struct {
	from, to string
	lengths  []int
}

var brands = []brand{
	{"4", "4", []int{16, 19}},                            // Visa
	{"51", "55", []int{16}}, {"2221", "2720", []int{16}}, // Mastercard
	{"3528", "3589", []int{16}},                      // JCB
	{"34", "34", []int{15}}, {"37", "37", []int{15}}, // American Express
	{"300", "305", []int{14, 16}}, {"36", "36", []int{14, 16}}, {"38", "39", []int{14, 16}}, // Diners Club
	{"6011", "6011", []int{16}}, {"644", "659", []int{16}}, // Discover
	{"62", "62", []int{16, 19}},                                                           // UnionPay
	{"2200", "2204", []int{16}},                                                           // Mir
	{"5018", "5018", []int{16}}, {"5020", "5020", []int{16}}, {"5038", "5038", []int{16}}, // Maestro
	{"5893", "5893", []int{16}}, {"6304", "6304", []int{16}}, {"6759", "6763", []int{16}},
}

// randomID matches UUIDs and digests, among which runs of digits turn up by chance.
var randomID = regexp.MustCompile(`(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{24,}`)

// In reports whether text holds a card number. A known number is found however its digits are
// spread over the text, and whatever its brand.
func In(text string, known ...string) bool {
	// Each digit takes a byte or more, in any spelling.
	if len(text) < shortest && !slices.ContainsFunc(known, func(number string) bool { return len(number) <= len(text) }) {
		return false
	}
	for _, read := range readings(text) {
		groups := groupsOf(text, read)
		if len(find(text, groups)) > 0 {
			return true
		}
		all := digitsOf(groups)
		if slices.ContainsFunc(known, func(number string) bool { return number != "" && strings.Contains(all, number) }) {
			return true
		}
	}
	return false
}

// Mask returns text with each card number cut down to its first six and last four digits.
func Mask(text string) string {
	for _, read := range readings(text) {
		var masked strings.Builder
		done := 0
		for _, number := range find(text, groupsOf(text, read)) {
			digits := number.digits
			masked.WriteString(text[done:number.start] + digits[:6] + strings.Repeat("*", len(digits)-10) + digits[len(digits)-4:])
			done = number.end
		}
		text = masked.String() + text[done:]
	}
	return text
}

// find returns each card number among the groups of text, as one group.
func find(text string, groups []group) (numbers []group) {
	for len(groups) > 0 {
		count := leadingNumber(groups)
		if count > 0 {
			number := group{digits: digitsOf(groups[:count]), start: groups[0].start, end: groups[count-1].end}
			if !inRandomID(text, number) {
				numbers = append(numbers, number)
			}
		}
		groups = groups[max(count, 1):]
	}
	return numbers
}

// leadingNumber returns how many of the first groups make a card number, or 0.
func leadingNumber(groups []group) (count int) {
	length := 0
	for i, g := range groups {
		if length += len(g.digits); length > longest || i > 0 && !g.joined {
			break
		}
		if length >= shortest && evenlyGrouped(groups[:i+1]) && isIssued(digitsOf(groups[:i+1])) {
			count = i + 1
		}
	}
	return count
}

// evenlyGrouped tells 4111-1111-1111-1111 from a store's number and a time, as in 4711-202612251030.
func evenlyGrouped(groups []group) bool {
	size, last := len(groups[0].digits), len(groups)-1
	if last == 2 && size == 4 && len(groups[1].digits) == 6 { // as American Express and Diners Club print it
		return true
	}
	if last > 0 && size > 4 && size%2 == 1 {
		return false
	}
	return len(groups[last].digits) <= size && !slices.ContainsFunc(groups[:last], func(g group) bool { return len(g.digits) != size })
}

func isIssued(digits string) bool {
	inRange := func(b brand) bool {
		first := digits[:len(b.from)]
		return first >= b.from && first <= b.to && slices.Contains(b.lengths, len(digits))
	}
	return slices.ContainsFunc(brands, inRange) && hasCheckDigit(digits) && !startsWithDate(digits)
}

// startsWithDate spares IDs such as 2612250000000017: the years 22 to 30 lie in brands' ranges.
func startsWithDate(digits string) bool {
	_, err := time.Parse("060102", digits[:6])
	return digits < "34" && err == nil
}

// inRandomID looks only around the number, so that a text full of numbers takes linear time.
func inRandomID(text string, number group) bool {
	const reach = 128
	from := max(number.start-reach, 0)
	around := text[from:min(number.end+reach, len(text))]
	return slices.ContainsFunc(randomID.FindAllStringIndex(around, -1), func(id []int) bool {
		return from+id[0] <= number.start && number.end <= from+id[1]
	})
}

// hasCheckDigit is Luhn's test of a string of ASCII digits.
func hasCheckDigit(digits string) bool {
	sum := 0
	for i := range len(digits) {
		digit := int(digits[len(digits)-1-i]-'0') << (i % 2)
		sum += digit/10 + digit%10
	}
	return sum%10 == 0
}

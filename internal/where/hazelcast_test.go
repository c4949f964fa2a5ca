package where

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// The answers were recorded from Hazelcast 5.7.0 by testdata/Record.java.
func TestAnswersAreThoseOfHazelcast(t *testing.T) {
	recording, err := os.ReadFile("testdata/hazelcast.txt")
	if err != nil {
		t.Fatal(err)
	}
	var values []string
	compared, aboutBool := 0, regexp.MustCompile(`(?i)true|false|\ba$`)
	for line := range strings.Lines(string(recording)) {
		verdicts, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if verdicts == "value" {
			values = append(values, text)
			continue
		}
		expr := mustParse(t, text)
		for i, value := range values {
			// Hazelcast reads every other literal as false. Here it equals nothing, on purpose.
			if verdicts[i] == '.' || aboutBool.MatchString(value) && !aboutBool.MatchString(text) {
				continue
			}
			if compared++; expr.Match("k", value) != (verdicts[i] == 't') {
				t.Errorf("%s on %s: Hazelcast says %c", text, value, verdicts[i])
			}
		}
	}
	if compared < 3000 {
		t.Errorf("only %d answers were compared", compared)
	}
}

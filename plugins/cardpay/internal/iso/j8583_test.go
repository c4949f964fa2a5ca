//go:build integration

package iso

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/paygrid/paygrid/plugins/cardpay/acquirer"
)

func TestIntegrationAHostBuiltOnJ8583TakesEveryMessageInEveryEncoding(t *testing.T) {
	if _, err := exec.LookPath("mvn"); err != nil {
		const missing = "needs the packages maven and default-jdk-headless"
		if os.Getenv("CI") == "true" {
			t.Fatal(missing)
		}
		t.Skip(missing)
	}
	jars := t.TempDir()
	fetch := exec.CommandContext(t.Context(), "mvn", "--batch-mode", "--quiet", "--file", "testdata/j8583/pom.xml",
		"dependency:copy-dependencies", "-DoutputDirectory="+jars)
	if output, err := fetch.CombinedOutput(); err != nil {
		t.Fatalf("fetching j8583: %v\n%s", err, output)
	}
	encodings := []string{"ascii", "bcd", "ebcdic"}
	java := exec.CommandContext(t.Context(), "java", append([]string{"-cp", filepath.Join(jars, "*"), "testdata/j8583/Host.java"}, encodings...)...)
	java.Stderr = t.Output()
	ports, err := java.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := java.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = java.Wait() })

	for _, encoding := range encodings {
		var port int
		if _, err := fmt.Fscanln(ports, &port); err != nil {
			t.Fatal(err)
		}
		t.Run(encoding, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
			defer cancel()
			expect := func(want acquirer.Answer) func(acquirer.Answer, error) {
				return func(got acquirer.Answer, err error) {
					if t.Helper(); err != nil || got != want {
						t.Fatalf("got %v, %v; want %v", got, err, want)
					}
				}
			}
			done := acquirer.Answer{Outcome: acquirer.Approved, Code: "00"}
			client := connect(t, fmt.Sprint("127.0.0.1:", port), environment(nil), Settings{Format: Format{Encoding: encoding}})
			a, other := payment(client, 42), payment(client, 43)
			a.VerificationCode = "737"

			expect(acquirer.Answer{Outcome: acquirer.Approved, Code: "00", ApprovalCode: "J8583A"})(client.Authorize(ctx, a))
			expect(done)(client.Refund(ctx, acquirer.Refund{Message: other.Message, Amount: 200, Payment: a.Payment}))
			expect(done)(client.Reverse(ctx, acquirer.Reversal{Payment: a.Payment, ApprovalCode: "J8583A"}))
			expect(done)(client.Reverse(ctx, acquirer.Reversal{Payment: a.Payment, Repeat: true}))
			expect(acquirer.Answer{Outcome: acquirer.NotFound, Code: "25"})(client.Reverse(ctx, acquirer.Reversal{Payment: other.Payment}))
		})
	}
}

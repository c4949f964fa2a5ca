package demo

import (
	"bufio"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/testutil/must"
)

// paygrid returns this test's own binary, which TestMain turns into the command.
func paygrid(t *testing.T) string {
	if testing.Short() {
		t.Skip("starts processes")
	}
	t.Parallel()
	binary, err := os.Executable()
	must.OK(t, err)
	return binary
}

func TestTheDemoReconcilesStaysUpIfAskedAndCleansUp(t *testing.T) {
	binary, temporary := paygrid(t), t.TempDir()
	demo := exec.CommandContext(t.Context(), binary, "demo", "--payments", "150", "--keep")
	demo.Env, demo.Stderr = append(os.Environ(), "TMPDIR="+temporary), t.Output()
	pipe, err := demo.StdoutPipe()
	must.OK(t, err)
	must.OK(t, demo.Start())
	output := ""
	for lines := bufio.NewScanner(pipe); !strings.Contains(output, "ledger.csv") && lines.Scan(); {
		output += lines.Text() + "\n"
	}
	for _, want := range []string{
		`kill -9 n\d`, `reversed +[1-9]`, `lost +0\n`, `wrongly reversed +0\n`, `no confirmed one was`,
		`captured +[1-9]`, `released +[1-9]`, `still held +0 +0\n`, `refunded +[1-9]`, `Ctrl-C`, `console is at http://127`,
	} {
		if !regexp.MustCompile(want).MatchString(output) {
			t.Fatalf("no %s in:\n%s", want, output)
		}
	}

	suggested := strings.Fields(regexp.MustCompile(`payment show .*`).FindString(output))
	if shown, err := exec.Command(binary, suggested...).CombinedOutput(); err != nil || !strings.Contains(string(shown), "authorizing") {
		t.Errorf("%v: %v\n%s", suggested, err, shown)
	}

	must.OK(t, demo.Process.Signal(os.Interrupt))
	must.OK(t, demo.Wait())
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
	if shown, err := exec.Command(binary, suggested...).CombinedOutput(); err == nil {
		t.Errorf("a node outlived the demo:\n%s", shown)
	}
}

func TestKillingOneNodeAndThenAllLosesNoWriteAndNoReversal(t *testing.T) {
	const payments = 400
	ctx := t.Context()
	stage, err := setUp(ctx, paygrid(t), t.TempDir())
	must.OK(t, err)
	defer stage.tearDown()
	shop := newShop(stage.cluster, payments)
	defer shop.close()

	// Each kill comes while payments are in flight, and others wait for their reversal.
	during := func(first, end int, fault func()) {
		sold := make(chan error, 1)
		go func() { sold <- shop.sell(ctx, first, end) }()
		for _, ended := shop.progress(); ended < (first+end)/2 && len(sold) == 0; _, ended = shop.progress() {
			time.Sleep(time.Millisecond)
		}
		fault()
		must.OK(t, <-sold)
	}
	during(0, payments/2, func() {
		leader, _, err := stage.cluster.Leader(ctx)
		must.OK(t, err)
		leader.Kill()
	})
	must.OK(t, stage.restart(ctx))
	during(payments/2, payments, func() {
		stage.cluster.Kill()
		must.OK(t, stage.restart(ctx))
	})

	report, err := stage.reconcile(ctx, shop)
	must.OK(t, err)
	if len(report.mismatches) > 0 || report.confirmed == 0 || len(report.lateness) == 0 || report.acquirer.captured == 0 {
		report.print(t.Output())
		t.Fail()
	}
}

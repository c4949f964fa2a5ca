package faults

import (
	"cmp"
	"context"
	"flag"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/paygrid/paygrid/internal/dev/localcluster"
	"github.com/paygrid/paygrid/internal/testutil/must"
	"github.com/paygrid/paygrid/internal/testutil/testdisk"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults TestFaults causes; without it the test is skipped")
	seed       = flag.Uint64("seed", 0, "fixes the schedule; by default a random one")
	kindList   = flag.String("kinds", "", "the kinds of fault, separated by commas; by default all of "+strings.Join(Kinds(), ","))
	mixed      = flag.Bool("mixed", false, "run the last release on every second node")
	shards     = flag.Int("shards", 0, "how many shards the cluster has; by default the seed chooses 1 or 6")
	secured    = flag.String("tls", "", "true or false: whether every port speaks TLS; by default the seed chooses")
	encrypted  = flag.String("encrypted", "", "true or false: whether the data is encrypted at rest; by default the seed chooses")
	onDisk     = flag.String("disk", "", "true or false: whether the plain maps are on disk, as payments are; by default the seed chooses")
	prebuilt   = flag.String("binary", "", "the paygrid to test, such as a release; by default it is built")
)

func TestFaults(t *testing.T) {
	if *faultCount == 0 {
		t.Skip("run by make faults")
	}
	options := Options{Binary: binary(t), Seed: *seed, Faults: *faultCount, Kinds: strings.Fields(strings.ReplaceAll(*kindList, ",", " "))}
	if *mixed {
		options.Release = release(t)
	}
	if options.Seed == 0 {
		options.Seed = 1 + rand.Uint64N(1e9)
	}
	setup := SetupOf(options.Seed)
	options.Setup = Setup{cmp.Or(*shards, setup.Shards), either(t, *secured, setup.TLS), either(t, *encrypted, setup.Encrypted), either(t, *onDisk, setup.Disk && !*mixed)}
	if report := run(t, options); report.Failed() {
		t.Errorf("a promise was broken; to repeat the schedule: make faults FAULTS=%d SEED=%d KINDS=%s MIXED=%t %v",
			options.Faults, options.Seed, *kindList, *mixed, options.Setup)
	}
}

func either(t *testing.T, given string, otherwise bool) bool {
	value, err := strconv.ParseBool(cmp.Or(given, strconv.FormatBool(otherwise)))
	if err != nil {
		t.Fatalf("TLS, ENCRYPTED and DISK take true or false, or nothing for the seed's choice, not %q", given)
	}
	return value
}

// binaries is the folder of what the tests build once between them.
var binaries string

func TestMain(m *testing.M) {
	binaries = must.Get(os.MkdirTemp("", "paygrid-binaries-"))
	defer os.RemoveAll(binaries)
	m.Run()
}

var buildOnce = sync.OnceValues(func() (string, error) { return localcluster.Build(context.Background(), binaries) })

func binary(t *testing.T) string {
	if *prebuilt != "" {
		return *prebuilt
	}
	built, err := buildOnce()
	must.OK(t, err)
	return built
}

// run keeps the folder of a test that fails.
func run(t *testing.T, options Options) Report {
	var err error
	if options.Dir, err = os.MkdirTemp("", "paygrid-faults-"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the history and the nodes' logs are in %s", options.Dir)
		} else if err := os.RemoveAll(options.Dir); err != nil {
			t.Error(err)
		}
	})
	options.Logf = t.Logf
	options.NewDisk = func() Disk {
		disk := testdisk.New(t, 1024)
		return Disk{Dir: disk.Dir, CutPower: func() { disk.CutPower(t) }}
	}
	ctx := t.Context()
	if deadline, ok := t.Deadline(); ok { // at which the test would end with its disks mounted
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-15*time.Second))
		defer cancel()
	}
	t.Logf("seed %d, %v", options.Seed, options.Setup)
	report, err := Run(ctx, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("\n%s", report)
	return report
}

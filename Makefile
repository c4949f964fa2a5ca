# Tools are pinned here, outside the product's go.mod.
LINT_VERSION := 2.12.2
LINT := bin/golangci-lint-$(LINT_VERSION)/bin/golangci-lint
APIDIFF_VERSION := v0.0.0-20261121134650-e1094eeca1b5
APIDIFF := bin/apidiff-$(APIDIFF_VERSION)/apidiff
SEAWEEDFS_VERSION := 4.18
SEAWEEDFS := bin/seaweedfs-$(SEAWEEDFS_VERSION)/bin/weed
TYPESCRIPT_VERSION := 7.1.2
TYPESCRIPT := bin/typescript-$(TYPESCRIPT_VERSION)
TSC := $(TYPESCRIPT)/node_modules/.bin/tsc

# The linter's cache holds file paths, so one that another checkout has filled gives false findings.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

.PHONY: build test quick race lint compat integration seaweedfs examples dist check-dist faults stalls upgrade sabotage bench bench-queues

build:
	CGO_ENABLED=0 go build -o bin/paygrid ./cmd/paygrid

test:
	go test ./...

# Lints and tests the packages that differ from BASE.
BASE := HEAD
quick: $(LINT)
	.ci/quick $(LINT) $(BASE)

# -short leaves out the tests that start other processes, which the detector cannot see into, and long ones
# with a single goroutine. The packages left out start none; their users' tests run them under the detector.
race:
	CGO_ENABLED=1 GORACE=atexit_sleep_ms=0 go test -race -short -vet=off $$(go list ./... | grep -Ev '/(fsm|placement|predicate|tree)$$')

# Tests that need Java, a database or an S3 server, and take too long for every run.
INTEGRATION = $(sort $(dir $(shell grep -rlx --include='*_test.go' '//go:build integration' .)))
integration: seaweedfs
	mvn -q -B -f plugins/kafka/testdata/broker/pom.xml dependency:copy-dependencies
	go test -vet=off -tags integration -run Integration -timeout 15m $(INTEGRATION)

examples:
	cd examples/reverser && go test ./...

PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	rm -rf dist
	deploy/dist.sh dist $(PLATFORMS)

# Runs the demo from the unpacked .deb, and after "go install" from a git URL.
check-dist:
	deploy/check.sh

# Real processes under a seeded schedule of faults; see docs/guarantees.md. Cutting the power takes
# root, and CI=true makes the lack of that a failure and not a skip.
FAULTS := 200
SEED := 0
MIXED := false
# The seed chooses those of these that are not set.
SHARDS := 0
TLS :=
ENCRYPTED :=
DISK :=
faults:
	CI=true go test ./test/faults -v -timeout 0 -run TestFaults -faults $(FAULTS) -seed $(SEED) -kinds '$(KINDS)' -mixed=$(MIXED) \
		-shards $(SHARDS) -tls '$(TLS)' -encrypted '$(ENCRYPTED)' -disk '$(DISK)'

# 300 callers that stall on each port, under a cap on memory. go test has 30.
stalls:
	go test ./test/e2e -v -run TestCallersThatStall -tenfold

# Builds the last release from git history, and upgrades it under traffic.
upgrade:
	go test ./test/faults -v -run TestUpgrade -upgrade

# Builds paygrid with one promise broken at a time, and fails unless the checks notice.
sabotage:
	CI=true go test ./test/faults -v -timeout 30m -run TestSabotage -sabotage

lint: $(LINT) $(TSC)
	$(TSC) --checkJs --noEmit --strict --project internal/server/console
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	for module in $$(dirname $$(git ls-files go.mod '*/go.mod')); do \
		(cd $$module && $(CURDIR)/$(LINT) run --config $(CURDIR)/.golangci.yml ./...) || exit 1; \
	done

# Fails if the Go API, a command, flag, config key, route or metric of the last release is gone.
compat: $(APIDIFF)
	go test ./test/compat -apidiff $(CURDIR)/$(APIDIFF) $(COMPAT)

# Compiling the linter takes minutes, and conda-forge has it built.
$(LINT):
ifneq ($(shell command -v micromamba),)
	micromamba create --quiet --yes --prefix $(CURDIR)/bin/golangci-lint-$(LINT_VERSION) --channel conda-forge golangci-lint=$(LINT_VERSION)
else
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION)
endif

# The S3 server of the tests. Without micromamba they look for weed on the PATH.
seaweedfs: $(if $(shell command -v micromamba),$(SEAWEEDFS))
$(SEAWEEDFS):
	micromamba create --quiet --yes --prefix $(CURDIR)/bin/seaweedfs-$(SEAWEEDFS_VERSION) --channel conda-forge seaweedfs=$(SEAWEEDFS_VERSION)

$(APIDIFF):
	GOBIN=$(CURDIR)/$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)

$(TSC):
	npm install --prefix $(TYPESCRIPT) --no-audit --no-fund --ignore-scripts typescript@$(TYPESCRIPT_VERSION)

# For example: make bench BENCH='-rounds 1 -scenarios rates -systems "paygrid|etcd"'
bench:
	cd bench && CGO_ENABLED=0 go build -o ../bin/ ./etcd ./node && go run . $(BENCH)

# For example: make bench-queues BENCH='-rounds 1 -scenarios empty'
bench-queues:
	cd bench && go run ./queues $(BENCH)

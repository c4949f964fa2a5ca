version: "2"

run:
  build-tags: [integration]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, unconvert, usestdlibvars, wastedassign]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      # Imports run one way; docs/architecture.md has the picture.
      rules:
        storage:
          list-mode: lax
          files: ["$all", "!**/internal/logstore/**"]
          deny:
            - {pkg: github.com/dgraph-io/badger, desc: only logstore knows badger}
        pure:
          list-mode: lax
          files: ["**/internal/state/*.go", "**/internal/outbox/*.go", "**/internal/table/*.go", "**/ttl/*.go", "!$test"]
          deny:
            - {pkg: os, desc: the state machine is pure}
            - {pkg: net, desc: the state machine is pure}
            - {pkg: math/rand, desc: the state machine is pure}
            - {pkg: github.com/paygrid/paygrid/internal/clock, desc: the state machine is pure}
            - {pkg: github.com/paygrid/paygrid/internal/shard, desc: the state machine is pure}
            - {pkg: github.com/paygrid/paygrid/internal/cluster, desc: the state machine is pure}
            - {pkg: github.com/hashicorp, desc: the state machine is pure}
        cluster:
          list-mode: lax
          files: ["**/cluster/*.go", "**/internal/raftgroup/*.go", "**/internal/mux/*.go", "**/internal/logstore/*.go", "!$test"]
          deny:
            - {pkg: github.com/paygrid/paygrid/internal/shard, desc: the cluster layer knows nothing of maps}
            - {pkg: github.com/paygrid/paygrid/internal/state, desc: the cluster layer knows nothing of maps}
            - {pkg: github.com/paygrid/paygrid/internal/router, desc: the cluster layer knows nothing of maps}
            - {pkg: github.com/paygrid/paygrid/grid, desc: the cluster layer knows nothing of maps}
        wiring:
          list-mode: lax
          files: ["$all", "!$test", "!**/cmd/**", "!**/node/*.go", "!**/gridtest/*.go", "!**/examples/**", "!**/bench/**"]
          deny:
            - {pkg: github.com/paygrid/paygrid/node, desc: only cmd and gridtest wire a node}
            - {pkg: github.com/paygrid/paygrid/cmd, desc: only cmd and gridtest wire a node}
        plugins:
          list-mode: lax
          files: ["**/plugins/**", "!$test"]
          deny:
            - {pkg: github.com/paygrid/paygrid/internal, desc: plugins use only the public API}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

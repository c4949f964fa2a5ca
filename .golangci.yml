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
      # Imports run one way. Each group's package comment says what it owns and may import.
      rules:
        base:
          list-mode: lax
          files: ["**/internal/base/**", "**/ttl/*.go", "!$test"]
          allow:
            - github.com/paygrid/paygrid/internal/base/
          deny:
            - {pkg: github.com/paygrid/paygrid, desc: base and ttl stand alone}
        transport:
          list-mode: lax
          files: ["**/internal/transport/**", "!$test"]
          allow:
            - github.com/paygrid/paygrid/internal/base/
            - github.com/paygrid/paygrid/internal/telemetry/
            - github.com/paygrid/paygrid/internal/transport/
            - github.com/paygrid/paygrid/internal/kv/api
          deny:
            - {pkg: github.com/paygrid/paygrid, desc: transport only moves bytes}
        raft:
          list-mode: lax
          files: ["**/internal/raft/**", "!$test"]
          allow:
            - github.com/paygrid/paygrid/internal/base/
            - github.com/paygrid/paygrid/internal/telemetry/
            - github.com/paygrid/paygrid/internal/transport/
            - github.com/paygrid/paygrid/internal/raft/
          deny:
            - {pkg: github.com/paygrid/paygrid, desc: raft knows nothing of maps}
        cluster:
          list-mode: lax
          files: ["**/cluster/**", "!$test"]
          allow:
            - github.com/paygrid/paygrid/cluster/
            - github.com/paygrid/paygrid/internal/base/
            - github.com/paygrid/paygrid/internal/telemetry/
            - github.com/paygrid/paygrid/internal/transport/
            - github.com/paygrid/paygrid/internal/raft/
            - github.com/paygrid/paygrid/internal/wiring
            - github.com/paygrid/paygrid/internal/fsm/command
          deny:
            - {pkg: github.com/paygrid/paygrid, desc: the cluster knows slots but no maps}
        fsm:
          list-mode: lax
          files: ["**/internal/fsm/**", "**/ttl/*.go", "**/internal/kv/predicate/**", "!$test"]
          allow:
            - github.com/paygrid/paygrid/config
            - github.com/paygrid/paygrid/ttl
            - github.com/paygrid/paygrid/internal/base/format
            - github.com/paygrid/paygrid/internal/base/tree
            - github.com/paygrid/paygrid/internal/base/wire
            - github.com/paygrid/paygrid/internal/fsm/
            - github.com/paygrid/paygrid/internal/kv/api
            - github.com/paygrid/paygrid/internal/kv/predicate
          deny:
            - {pkg: github.com/paygrid/paygrid, desc: the state machine is pure}
            - {pkg: os, desc: the state machine is pure}
            - {pkg: net, desc: the state machine is pure}
            - {pkg: github.com/hashicorp, desc: the state machine is pure}
        determinism:
          list-mode: lax
          files: ["**/internal/fsm/**", "**/ttl/*.go", "!**/internal/fsm/command/id.go", "!$test"]
          deny:
            - {pkg: math/rand, desc: the state machine is pure}
        kv:
          list-mode: lax
          files: ["**/internal/kv/**", "**/listeners/*.go", "!$test"]
          deny:
            - {pkg: github.com/paygrid/paygrid/internal/ops, desc: kv and listeners are below ops and the servers}
            - {pkg: github.com/paygrid/paygrid/internal/server, desc: kv and listeners are below ops and the servers}
            - {pkg: github.com/paygrid/paygrid/listeners, desc: kv and listeners are below ops and the servers}
        telemetry:
          list-mode: lax
          files: ["**/internal/telemetry/**", "!$test"]
          allow:
            - github.com/paygrid/paygrid/cluster
            - github.com/paygrid/paygrid/internal/base/
            - github.com/paygrid/paygrid/internal/telemetry/
            - github.com/paygrid/paygrid/internal/transport/
            - github.com/paygrid/paygrid/internal/kv/api
            - github.com/paygrid/paygrid/internal/fsm/command
          deny:
            - {pkg: github.com/paygrid/paygrid, desc: telemetry only watches}
        ops:
          list-mode: lax
          files: ["**/internal/ops/**", "!$test"]
          deny:
            - {pkg: github.com/paygrid/paygrid/internal/server, desc: ops is below the servers}
        server:
          list-mode: lax
          files: ["**/internal/server/**", "!$test"]
          allow:
            - github.com/paygrid/paygrid/internal/ops/settings
          deny:
            - {pkg: github.com/paygrid/paygrid/internal/kv$, desc: a server reaches the grid through kv/api}
            - {pkg: github.com/paygrid/paygrid/internal/kv/router, desc: a server reaches the grid through kv/api}
            - {pkg: github.com/paygrid/paygrid/internal/kv/schema, desc: a server reaches the grid through kv/api}
            - {pkg: github.com/paygrid/paygrid/internal/kv/shard, desc: a server reaches the grid through kv/api}
            - {pkg: github.com/paygrid/paygrid/internal/fsm$, desc: a server reaches the grid through kv/api}
            - {pkg: github.com/paygrid/paygrid/internal/raft, desc: a server reaches the grid through kv/api}
            - {pkg: github.com/paygrid/paygrid/internal/ops, desc: a server reaches the grid through kv/api}
            - {pkg: github.com/paygrid/paygrid/listeners, desc: a server reaches the grid through kv/api}
        dev:
          list-mode: lax
          files: ["**/internal/dev/**", "!$test"]
          allow:
            - github.com/paygrid/paygrid/internal/base/
            - github.com/paygrid/paygrid/internal/dev/
          deny:
            - {pkg: github.com/paygrid/paygrid/internal, desc: dev works from outside}
        plugins:
          list-mode: lax
          files: ["**/plugins/**", "!$test"]
          allow:
            - github.com/paygrid/paygrid/internal/base/duration
            - github.com/paygrid/paygrid/internal/base/format
            - github.com/paygrid/paygrid/internal/base/minor
            - github.com/paygrid/paygrid/internal/base/signature
            - github.com/paygrid/paygrid/internal/base/wait
            - github.com/paygrid/paygrid/internal/testutil/must
          deny:
            - {pkg: github.com/paygrid/paygrid/internal, desc: plugins use only the public API}
            - {pkg: github.com/paygrid/paygrid/cluster, desc: plugins use only the public API}
            - {pkg: github.com/paygrid/paygrid/listeners, desc: plugins use only the public API}
        product:
          list-mode: lax
          files: ["$all", "!$test", "!**/internal/testutil/**", "!**/test/**", "!**/sqltest/**"]
          deny:
            - {pkg: github.com/paygrid/paygrid/internal/testutil, desc: only tests use the tools for tests}
            - {pkg: github.com/paygrid/paygrid/test/, desc: only tests use the tools for tests}
            - {pkg: github.com/paygrid/paygrid/gridtest, desc: only tests use the tools for tests}
        wiring:
          list-mode: lax
          files: ["$all", "!$test", "!**/cmd/**", "!**/node/*.go", "!**/gridtest/*.go", "!**/examples/**", "!**/bench/**"]
          deny:
            - {pkg: github.com/paygrid/paygrid/node, desc: only cmd and gridtest wire a node}
            - {pkg: github.com/paygrid/paygrid/cmd, desc: only cmd and gridtest wire a node}
        storage:
          list-mode: lax
          files: ["$all", "!**/internal/raft/wal/format1/**", "!**/internal/kv/disk/**", "!**/internal/base/badgerdir/**"]
          deny:
            - {pkg: github.com/dgraph-io/badger, desc: only maps on disk and the reader of format 1 know badger}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

# Prometheus alert rules for one cluster per job. PaygridNodeDown expects the job's name to begin
# with "paygrid". A lane whose name has a slash is a listener; any other is a queue.
groups:
  - name: paygrid-money
    rules:
      - alert: PaygridListenerStuck
        expr: max by (job, lane) (paygrid_lane_oldest_seconds{lane=~".+/.+"}) > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "An event for {{ $labels.lane }} has waited {{ $value | humanizeDuration }}"
          description: "If this listener sends reversals, they are late. Check what it delivers to, and run paygrid doctor."
      - alert: PaygridListenerGaveUp
        expr: sum by (job, lane) (paygrid_lane_dead{lane=~".+/.+"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.lane }} has dead letters"
          description: "See why with paygrid listener dead, mend the cause, then run paygrid listener retry."
      - alert: PaygridExpiryBehind
        expr: paygrid_expiry_behind_seconds > 5
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Expiry on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind"
          description: "Look at that node's disk and processor load."
      - alert: PaygridHeld
        expr: max by (job) (paygrid_held) == 1 unless max by (job) (paygrid_standby) == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Expiry and delivery are held, so no reversal is sent"
          description: "Run paygrid hold show, then paygrid hold resume."
      - alert: PaygridArchiveFenced
        expr: max by (job) (paygrid_archive_fenced) == 1
        labels: {severity: critical}
        annotations:
          summary: "A standby was promoted in place of this cluster, which still runs"
          description: "Stop this cluster now. It would reverse payments that were confirmed on the other."
      - alert: PaygridArchiveBehind
        expr: max by (job) (paygrid_archive_lag_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The archive is {{ $value | humanizeDuration }} behind"
          description: "The loss of this site would lose the writes of that time. Run paygrid archive status."
      - alert: PaygridArchiveFailing
        expr: max by (job) (paygrid_archive_error_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The archive has been failing for {{ $value | humanizeDuration }}"
          description: "paygrid archive status has the error."
      - alert: PaygridArchiveGap
        expr: time() - max by (job) (paygrid_archive_gap_timestamp_seconds > 0) < 86400
        labels: {severity: warning}
        annotations:
          summary: "The archive has a gap from the last day"
          description: "No time in it can be restored. paygrid archive status says when it was."
      - alert: PaygridStandbyBehind
        expr: max by (job) (paygrid_standby) == 1 unless min by (job) (paygrid_standby_behind_seconds) <= 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The standby is over 30 seconds behind its archive, or no node follows that"
          description: "Run paygrid status on the standby, which gives the cause."
      - alert: PaygridShardWithoutLeader
        expr: max by (job) (paygrid_cluster_leaderless_shards) > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "A node knows of no leader for {{ $value }} shards"
          description: "Start the missing nodes or mend the network. If a majority is lost for good, see paygrid recover."
      - alert: PaygridReplicasDiffer
        expr: max by (job, shard) (paygrid_replica_differs) > 0
        labels: {severity: critical}
        annotations:
          summary: "The replicas of shard {{ $labels.shard }} differ"
          description: "Run paygrid doctor, which says which node to replace."
      - alert: PaygridRequestsFailing
        expr: |
          sum by (job) (rate(paygrid_requests_total{outcome=~"unavailable|outcome_unknown|full|internal"}[5m]))
            / sum by (job) (rate(paygrid_requests_total[5m])) > 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail"
          description: "Run paygrid doctor."

  - name: paygrid-nodes
    rules:
      - alert: PaygridNodeDown
        expr: up{job=~"paygrid.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer"
          description: "Start it. If it is gone for good, run paygrid node remove."
      - alert: PaygridNodeCutOff
        expr: max by (job) (paygrid_cluster_nodes{state="dead"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A node cannot reach {{ $value }} of the others"
          description: "Run paygrid status on each node. The cluster port needs both TCP and UDP."
      - alert: PaygridNodeNotStarted
        expr: paygrid_started == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, and has not finished starting"
          description: "Its log says what it waits for."
      - alert: PaygridElectionsRepeating
        expr: max by (job, shard) (delta(paygrid_raft_term[10m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Shard {{ $labels.shard }} keeps changing its leader"
          description: "Look for a slow disk, a starved processor or packet loss."
      - alert: PaygridClockSkew
        expr: abs(paygrid_clock_skew_seconds) > 0.25
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The clock of {{ $labels.instance }} is off by {{ $value | humanizeDuration }}"
          description: "Past 500 ms it may not lead. Run NTP on every host."
      - alert: PaygridDiskLow
        expr: paygrid_storage_free_bytes < 4 * 2^30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left"
          description: "The node stops below 256 MiB. Make room, or enlarge the volume."
      - alert: PaygridDiskAlmostFull
        expr: paygrid_storage_free_bytes < 2^30
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B of disk left"
          description: "The node stops below 256 MiB. Make room, or enlarge the volume."
      - alert: PaygridDiskSlow
        expr: histogram_quantile(0.99, rate(paygrid_storage_sync_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One sync in a hundred on {{ $labels.instance }} takes over {{ $value | humanizeDuration }}"
          description: "Every write waits for a sync. Give the data folder a disk of its own."
      - alert: PaygridMemoryBudget
        expr: paygrid_memory_used_bytes / (paygrid_memory_budget_bytes > 0) >= 0.9
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its memory budget"
          description: "Past it, new data is refused. Remove data, add nodes or raise node.memory_budget."
      - alert: PaygridSettingsDiffer
        expr: max by (job, node, key) (paygrid_setting_differs) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} differs from other nodes in {{ $labels.key }}"
          description: "Make the nodes' files and variables agree, and run paygrid config reload."
      - alert: PaygridCertificateEnding
        expr: paygrid_certificate_expiry_timestamp_seconds - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} ends in {{ $value | humanizeDuration }}"
          description: "Run paygrid init --renew, copy the files, then run paygrid config reload."
      - alert: PaygridAuthorityEnding
        expr: min by (job, authority) (paygrid_authority_expiry_timestamp_seconds) - time() < 90 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The authority {{ $labels.authority }} ends in {{ $value | humanizeDuration }}"
          description: "Change it, beginning with paygrid init --new-authority. If that is done, drop it."

  - name: paygrid-flow
    rules:
      - alert: PaygridLimitRefusing
        expr: max by (job, map, limit) (rate(paygrid_limit_refusals_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Limit {{ $labels.limit }} of {{ $labels.map }} keeps refusing"
          description: "paygrid limit list shows which value is full, and paygrid limit set changes its maximum."
      - alert: PaygridQueueStuck
        expr: max by (job, lane) (paygrid_lane_oldest_seconds{lane!~".+/.+"}) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A task of {{ $labels.lane }} has waited {{ $value | humanizeDuration }}"
          description: "Check the queue's workers, and run paygrid doctor."
      - alert: PaygridQueueGaveUp
        expr: sum by (job, lane) (paygrid_lane_dead{lane!~".+/.+"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.lane }} has dead letters"
          description: "See why with paygrid queue dead, then retry or drop them."
      - alert: PaygridAuditRecordsLost
        expr: increase(paygrid_audit_omitted_total{kind="lost"}[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} could store audit records neither in the cluster nor on its disk"
          description: "Save that node's log, which has them, and run paygrid doctor."
      - alert: PaygridMoneyAtRisk
        expr: max by (job) (paygrid_cardpay_at_risk_payments) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Card payments whose reversal does not get through: {{ $value }}"
          description: "The console's work list has the amounts and the next step for each."
      - alert: PaygridMoneyUnknown
        expr: min by (job) (paygrid_cardpay_at_risk_age_seconds) > 30
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "No node can count the card reversals that are owed"
          description: "Every shard must answer for that. Run paygrid doctor."
      - alert: PaygridPluginFailing
        expr: label_replace({__name__=~"paygrid_.+_failing_seconds"}, "part", "$1", "__name__", "paygrid_(.+)_failing_seconds") > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.part }} has been failing on {{ $labels.instance }} for {{ $value | humanizeDuration }}"
          description: "Run paygrid doctor, and read that node's log."

rule_files: [../alerts.yaml]
evaluation_interval: 30s
tests:
  - name: a healthy cluster is quiet, with an election, a slow queue and no memory budget
    interval: 1m
    input_series:
      - {series: 'up{job="paygrid",instance="a"}', values: 1x20}
      - {series: 'up{job="other",instance="b"}', values: 0x20}
      - {series: 'paygrid_raft_term{job="paygrid",instance="a",shard="0"}', values: 3x15 4x4}
      - {series: 'paygrid_lane_oldest_seconds{job="paygrid",instance="a",lane="mail"}', values: 300x20}
      - {series: 'paygrid_memory_used_bytes{job="paygrid",instance="a"}', values: 1000x20}
      - {series: 'paygrid_memory_budget_bytes{job="paygrid",instance="a"}', values: 0x20}
      - {series: 'paygrid_storage_free_bytes{job="paygrid",instance="a"}', values: 5000000000x20}
      - {series: 'paygrid_limit_refusals_total{job="paygrid",instance="a",map="m",limit="l"}', values: 9x20}
      - {series: 'paygrid_requests_total{job="paygrid",instance="a",outcome="ok"}', values: 0+100x20}
      - {series: 'paygrid_requests_total{job="paygrid",instance="a",outcome="limit"}', values: 0+100x20}
      - {series: 'paygrid_requests_total{job="paygrid",instance="a",outcome="unavailable"}', values: 0x20}
      - {series: 'paygrid_held{job="second",instance="c"}', values: 1x20}
      - {series: 'paygrid_standby{job="second",instance="c"}', values: 1x20}
      - {series: 'paygrid_standby_behind_seconds{job="second",instance="c"}', values: 1x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: a stuck reversal stays one alert when its shard changes leader
    interval: 1m
    input_series:
      - {series: 'paygrid_lane_oldest_seconds{job="paygrid",instance="a",lane="pending/reverse"}', values: 0+60x2 0x5}
      - {series: 'paygrid_lane_oldest_seconds{job="paygrid",instance="b",lane="pending/reverse"}', values: 0x2 180+60x5}
    alert_rule_test:
      - alertname: PaygridListenerStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: paygrid, lane: pending/reverse, severity: critical}
            exp_annotations:
              summary: An event for pending/reverse has waited 3m 0s
              description: If this listener sends reversals, they are late. Check what it delivers to, and run paygrid doctor.

  - name: every alert can fire
    interval: 1m
    input_series:
      - {series: 'up{job="paygrid",instance="a"}', values: 0x20}
      - {series: 'paygrid_lane_oldest_seconds{lane="pending/reverse"}', values: 61x20}
      - {series: 'paygrid_lane_oldest_seconds{lane="mail"}', values: 901x20}
      - {series: 'paygrid_lane_dead{lane="pending/reverse"}', values: 1x20}
      - {series: 'paygrid_lane_dead{lane="mail"}', values: 1x20}
      - {series: paygrid_expiry_behind_seconds, values: 6x20}
      - {series: paygrid_held, values: 1x20}
      - {series: 'paygrid_archive_fenced{shard="0"}', values: 1x20}
      - {series: 'paygrid_archive_lag_seconds{shard="0"}', values: 31x20}
      - {series: 'paygrid_archive_error_seconds{shard="0"}', values: 31x20}
      - {series: 'paygrid_archive_gap_timestamp_seconds{shard="0"}', values: 60x20}
      - {series: 'paygrid_standby{job="second"}', values: 1x20}
      - {series: paygrid_started, values: 0x20}
      - {series: paygrid_cluster_leaderless_shards, values: 1x20}
      - {series: 'paygrid_cluster_nodes{state="dead"}', values: 1x20}
      - {series: 'paygrid_requests_total{outcome="ok"}', values: 0+100x20}
      - {series: 'paygrid_requests_total{outcome="outcome_unknown"}', values: 0+2x20}
      - {series: 'paygrid_raft_term{shard="0"}', values: 0+2x20}
      - {series: paygrid_clock_skew_seconds, values: -0.3x20}
      - {series: paygrid_storage_free_bytes, values: 900000000x20}
      - {series: 'paygrid_storage_sync_seconds_bucket{le="0.512"}', values: 0+10x20}
      - {series: 'paygrid_storage_sync_seconds_bucket{le="+Inf"}', values: 0+10x20}
      - {series: 'paygrid_setting_differs{node="n1",key="audit.keep"}', values: 1x20}
      - {series: paygrid_memory_used_bytes, values: 95x20}
      - {series: paygrid_memory_budget_bytes, values: 100x20}
      - {series: paygrid_certificate_expiry_timestamp_seconds, values: 86400x20}
      - {series: 'paygrid_authority_expiry_timestamp_seconds{authority="a"}', values: 5000000x20}
      - {series: 'paygrid_limit_refusals_total{map="m",limit="l"}', values: 0+1x20}
      - {series: 'paygrid_kafka_failing_seconds{feed="orders/paygrid.orders"}', values: 61x20}
      - {series: paygrid_cardpay_at_risk_payments, values: 1x20}
      - {series: paygrid_cardpay_at_risk_age_seconds, values: 31x20}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 20m, exp_samples: [{labels: "{}", value: 29}]}

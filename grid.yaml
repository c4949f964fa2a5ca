# What `paygrid serve` reads when it is started in this folder. It serves one node or several, since
# flags give each its name, folder and ports. docs/config-keys.md has every key.
cluster: {shards: auto, replicas: 3}

plugins:
  cardpay:
    confirm_within: 30s
    retention: 400d
    # Without a key the cluster keeps a development key, which is allowed on loopback only.
    # card_key: ${PAYGRID_CARD_KEY}
    limits:
      system: {max: 3000}
      merchant: {max: 100, overrides: {M001: 500}}
      acquirer: {max: 2000}
    acquirers:
      # A stand-in inside each node. It declines card 4000000000000002, never answers for
      # 4000000000000119, and approves every other. docs/acquirers.md shows how to reach a real one.
      - name: main
        protocol: simulated
        timeout: 10s

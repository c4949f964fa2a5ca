# The maps of hazelcast.xml, and what paygrid adds: a limit and a durable listener.
maps:
  inflight:
    ttl: 1m
    indexes: [merchant]
  session*:
    ttl: 1h

  admitted:
    ttl: 1m
    limits:
      - {by: system, max: 5}
  pending:
    listeners:
      - {name: reverse, on: [expired], handler: hazelcast, timeout: 3s}

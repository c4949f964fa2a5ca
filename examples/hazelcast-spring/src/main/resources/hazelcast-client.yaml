# Give the address as -Dgrid=HOST:PORT.
hazelcast-client:
  cluster-name: dev
  network:
    cluster-members: ["${grid}"]
    auto-detection: {enabled: false}

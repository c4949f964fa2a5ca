# Give the address as -Dgrid=HOST:PORT, and a token's secret as -Dtoken=SECRET.
hazelcast-client:
  cluster-name: dev
  network:
    cluster-members: ["${grid}"]
    auto-detection: {enabled: false}
  security:
    username-password: {username: rates, password: "${token}"}

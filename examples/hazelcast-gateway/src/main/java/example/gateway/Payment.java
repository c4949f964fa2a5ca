package example.gateway;

/** A payment. Hazelcast serializes a plain record with Compact, so its fields can be queried. */
public record Payment(String id, String system, String merchant, long amount) {}

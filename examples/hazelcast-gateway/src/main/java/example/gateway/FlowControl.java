package example.gateway;

import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.query.Predicates;

/** Bounds each merchant's payments in flight: put, count, and remove again if that was one too many. */
public final class FlowControl {
    private final IMap<String, Payment> inflight;
    private final int maxPerMerchant;

    public FlowControl(HazelcastInstance hazelcast, int maxPerMerchant) {
        this.inflight = hazelcast.getMap("inflight");
        this.maxPerMerchant = maxPerMerchant;
    }

    public boolean enter(Payment payment) {
        inflight.put(payment.id(), payment);
        String merchant = payment.merchant().replace("'", "''");
        long count = inflight.aggregate(Aggregators.count(), Predicates.sql("merchant = '" + merchant + "'"));
        if (count > maxPerMerchant) {
            leave(payment);
        }
        return count <= maxPerMerchant;
    }

    public void leave(Payment payment) {
        inflight.remove(payment.id());
    }
}

package example.gateway;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.query.Predicates;
import java.util.concurrent.TimeUnit;

/**
 * Bounds each calling system's payments exactly, by counting under a lock. On paygrid a limit in
 * grid.yaml does the same in one put, as the map "admitted" shows.
 */
public final class SystemLimit {
    private final IMap<String, Payment> calls;
    private final int maxPerSystem;

    public SystemLimit(HazelcastInstance hazelcast, int maxPerSystem) {
        this.calls = hazelcast.getMap("calls");
        this.maxPerSystem = maxPerSystem;
    }

    public boolean enter(Payment payment) {
        calls.lock(payment.system(), 5, TimeUnit.SECONDS);
        try {
            if (calls.keySet(Predicates.equal("system", payment.system())).size() >= maxPerSystem) {
                return false;
            }
            calls.set(payment.id(), payment, 1, TimeUnit.MINUTES);
            return true;
        } finally {
            calls.unlock(payment.system());
        }
    }

    public void leave(Payment payment) {
        calls.delete(payment.id());
    }
}

package example.gateway;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryExpiredListener;
import java.time.Duration;
import java.util.UUID;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Reverses each authorized payment that is not confirmed in time. */
public final class Reversals implements AutoCloseable {
    private final IMap<String, Payment> pending;
    private final UUID registration;

    public Reversals(HazelcastInstance hazelcast, Consumer<Payment> acquirer) {
        pending = hazelcast.getMap("pending");
        registration = pending.addEntryListener((EntryExpiredListener<String, Payment>) event -> {
            acquirer.accept(event.getOldValue());
            // The one line that was added for paygrid, which repeats the event until it has run.
            hazelcast.getMap("pending.unacked").delete(event.getKey());
        }, true);
    }

    public void expect(Payment payment, Duration confirmWithin) {
        pending.set(payment.id(), payment, confirmWithin.toMillis(), TimeUnit.MILLISECONDS);
    }

    /** Returns whether the payment stands. If not, it is too late, and the payment is reversed. */
    public boolean confirm(String id) {
        return pending.remove(id) != null;
    }

    @Override
    public void close() {
        pending.removeEntryListener(registration);
    }
}

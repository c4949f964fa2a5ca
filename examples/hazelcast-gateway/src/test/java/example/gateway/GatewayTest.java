package example.gateway;

import static example.gateway.Sides.await;
import static example.gateway.Sides.bothGive;
import static example.gateway.Sides.fresh;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MINUTES;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.hazelcast.map.IMap;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import com.hazelcast.query.Predicates;
import java.time.Duration;
import java.util.List;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** The gateway's three patterns, and the copying of its entries. */
class GatewayTest {
    private static List<Payment> payments(int count) {
        var run = fresh("");
        return IntStream.range(0, count).mapToObj(i -> new Payment(i + run, "pos" + run, "Kim's" + run, i)).toList();
    }

    @Test
    void flowControlRefusesAMerchantsFourthPayment() throws Exception {
        var payments = payments(5);
        bothGive(List.of(List.of(true, true, true, false), true), side -> {
            var flow = new FlowControl(side, 3);
            var admitted = payments.subList(0, 4).stream().map(flow::enter).toList();
            flow.leave(payments.get(0));
            return List.of(admitted, flow.enter(payments.get(4)));
        });
    }

    @Test
    void aSystemsLimitIsExactUnderContention() throws Exception {
        var payments = payments(24);
        bothGive(5L, side -> payments.parallelStream().filter(new SystemLimit(side, 5)::enter).count());
    }

    @Test
    void onlyTheUnconfirmedPaymentIsReversed() throws Exception {
        var payments = payments(2);
        bothGive(List.of(true, Set.of(payments.get(1)), false), side -> {
            Set<Payment> reversed = ConcurrentHashMap.newKeySet();
            try (var reversals = new Reversals(side, reversed::add)) {
                reversals.expect(payments.get(0), Duration.ofHours(1));
                reversals.expect(payments.get(1), Duration.ofSeconds(1));
                boolean confirmed = reversals.confirm(payments.get(0).id());
                await("the reversal", () -> !reversed.isEmpty() && side.getMap("pending.unacked").isEmpty());
                return List.of(confirmed, reversed, reversals.confirm(payments.get(1).id()));
            }
        });
    }

    @Test
    void copiedEntriesKeepTheirDeadlines() throws Exception {
        var name = fresh("session"); // whose default TTL must not replace an entry's own
        IMap<Object, Object> from = Sides.HAZELCAST.getMap(name);
        IMap<Object, Object> to = Sides.PAYGRID.getMap(name);
        payments(200).forEach(payment -> from.set(payment.id(), payment, 10 + payment.amount(), MINUTES));
        from.set(7L, new OperationsTest.Legacy("x", 1), 0, SECONDS);
        from.set("classless", GenericRecordBuilder.compact("not.on.the.ClassPath").setInt64("amount", 99).build(), 3, HOURS);
        from.set("idle", "v", 5, HOURS, 2, HOURS);

        CopyEntries.main(new String[] {"dev@" + Sides.HAZELCAST_ADDRESS, Sides.PAYGRID_ADDRESSES, name});

        assertEquals(Sides.describe(from.entrySet()), Sides.describe(to.entrySet()));
        for (var key : from.keySet()) {
            assertEquals(from.getEntryView(key).getExpirationTime(), to.getEntryView(key).getExpirationTime(), 30_000.0, "key " + key);
        }
        to.delete(7L);
        assertEquals(10, to.keySet(Predicates.sql("amount < 10")).size());
    }
}

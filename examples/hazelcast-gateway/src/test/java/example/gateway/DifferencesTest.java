package example.gateway;

import static example.gateway.Sides.PAYGRID;
import static example.gateway.Sides.await;
import static example.gateway.Sides.fresh;
import static java.util.concurrent.TimeUnit.DAYS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.config.MapConfig;
import com.hazelcast.map.IMap;
import com.hazelcast.map.ReachedMaxSizeException;
import com.hazelcast.map.listener.EntryExpiredListener;
import com.hazelcast.nio.serialization.genericrecord.GenericRecordBuilder;
import com.hazelcast.query.Predicates;
import com.hazelcast.query.QueryException;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** What paygrid does otherwise than Hazelcast, as docs/hazelcast.md lists it. */
class DifferencesTest {
    private static void assertFails(Class<? extends Throwable> kind, String saying, Executable call) {
        Throwable thrown = assertThrows(kind, call);
        var messages = new StringBuilder();
        for (; thrown != null; thrown = thrown.getCause()) {
            messages.append(thrown.getMessage());
        }
        assertTrue(messages.toString().contains(saying), messages.toString());
    }

    @Test
    void aPutOverALimitNamesTheLimit() {
        IMap<String, Payment> admitted = PAYGRID.getMap("admitted");
        var system = fresh("pos");
        for (int i = 0; i < 5; i++) {
            admitted.set(system + i, new Payment("p", system, "M1", i));
        }
        var sixth = new Payment("p", system, "M1", 6);
        assertFails(ReachedMaxSizeException.class, "limit system of map admitted", () -> admitted.put(system, sixth));
        assertFails(ReachedMaxSizeException.class, "limit system of map admitted", () -> admitted.putAll(Map.of(system, sixth)));
        assertFails(IllegalArgumentException.class, "1 MiB", () -> PAYGRID.getMap("large").put("k", new byte[(1 << 20) + 1]));
    }

    @Test
    void aTtlPastTheStatedLimitIsRefusedWhereHazelcastSetsNoDeadline() {
        IMap<String, Integer> real = Sides.HAZELCAST.getMap(fresh("century"));
        real.set("k", 1, 101 * 365, DAYS);
        assertEquals(Long.MAX_VALUE, real.getEntryView("k").getExpirationTime());
        assertFails(IllegalArgumentException.class, "100 years", () -> PAYGRID.getMap(real.getName()).set("k", 1, 101 * 365, DAYS));
    }

    /** The Go test that runs this suite then reads the entry with the command line. */
    @Test
    void aCompactObjectIsLeftForTheCommandLine() {
        var payment = new Payment("p1", "pos", "店", 1200);
        PAYGRID.getMap("shown").set("p1", payment);
        assertEquals(payment, PAYGRID.getMap("shown").get("p1"));
    }

    @Test
    void aQueryOnJavaSerializedFieldsSaysHowToSwitchToCompact() {
        IMap<String, Object> map = PAYGRID.getMap(fresh("legacy"));
        map.set("k", new OperationsTest.Legacy("x", 1));
        IMap<String, Object> elsewhere = Sides.PAYGRID_SINGLE.getMap(map.getName());
        assertFails(QueryException.class, "Compact", () -> elsewhere.values(Predicates.sql("amount = 1")));
        assertFails(QueryException.class, "Compact", () -> map.aggregate(Aggregators.longSum("amount")));
        assertEquals(Set.of("k"), map.keySet(Predicates.equal("__key", "k")));
        map.set("k", new Payment("p", "pos", "M1", 1));
        assertEquals(Set.of("k"), map.keySet(Predicates.sql("amount = 1")));
    }

    @Test
    void whatIsNotSupportedFailsAndSaysSo() {
        IMap<String, Integer> map = PAYGRID.getMap(fresh("unsupported"));
        List<Executable> calls = List.of(
                () -> map.executeOnKey("k", entry -> null),
                () -> map.executeOnEntries(entry -> null),
                () -> map.values(entry -> true),
                () -> map.loadAll(true),
                () -> PAYGRID.getQueue("q").offer(1),
                () -> PAYGRID.getTopic("t").publish(1),
                () -> PAYGRID.getMultiMap("m").put(1, 1),
                () -> PAYGRID.getReplicatedMap("r").put(1, 1),
                () -> PAYGRID.getFlakeIdGenerator("f").newId(),
                () -> PAYGRID.getSql().execute("SELECT 1"),
                () -> PAYGRID.executeTransaction(transaction -> transaction.getQueue("q").offer(1)),
                () -> PAYGRID.getConfig().addMapConfig(new MapConfig("dynamic")));
        assertAll(calls.stream().map(call -> () -> assertFails(RuntimeException.class, "paygrid does not support", call)));
        assertEquals(0, map.size());
    }

    @Test
    void aClientFetchesASchemaThatAnotherSent() {
        var name = fresh("schemas");
        var record = GenericRecordBuilder.compact(name).setInt32("n", 1).setString("text", "x".repeat(70_000)).setString("z", null).build();
        PAYGRID.getMap(name).set("k", record);
        assertEquals(List.of(record), List.copyOf(Sides.PAYGRID_SINGLE.getMap(name).values(Predicates.sql("n = 1 AND z = null"))));
    }

    @Test
    void aDurableEventWaitsForAClientAndRepeatsUntilItIsAcknowledged() throws Exception {
        IMap<String, String> pending = PAYGRID.getMap("pending");
        IMap<String, String> unacked = PAYGRID.getMap("pending.unacked");
        var key = fresh("durable");
        pending.set(key, "value", 1, MILLISECONDS);
        await("the expiry", () -> !pending.containsKey(key));

        var heard = new CopyOnWriteArrayList<String>();
        var registration = pending.addEntryListener((EntryExpiredListener<String, String>) event -> heard.add(event.getOldValue()), true);
        await("a repeat", () -> heard.size() >= 2);
        assertEquals(List.of("value", "value"), List.copyOf(heard).subList(0, 2));
        assertEquals("value", unacked.remove(key));
        pending.removeEntryListener(registration);
    }
}

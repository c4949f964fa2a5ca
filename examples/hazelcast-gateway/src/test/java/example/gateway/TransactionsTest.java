package example.gateway;

import static example.gateway.Sides.HAZELCAST;
import static example.gateway.Sides.PAYGRID;
import static example.gateway.Sides.bothGive;
import static example.gateway.Sides.describe;
import static example.gateway.Sides.fresh;
import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertIterableEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.query.Predicates;
import com.hazelcast.transaction.TransactionContext;
import com.hazelcast.transaction.TransactionException;
import com.hazelcast.transaction.TransactionOptions;
import com.hazelcast.transaction.TransactionOptions.TransactionType;
import com.hazelcast.transaction.TransactionalMap;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

/** Transactions on one slot give Hazelcast's answers, and others apply nothing. */
class TransactionsTest {
    private static TransactionContext begin(HazelcastInstance side, TransactionOptions options) {
        var transaction = side.newTransactionContext(options);
        transaction.beginTransaction();
        return transaction;
    }

    /** A member can block a plain read of a key that the transaction has locked and not written, so none is made. */
    private static Object step(TransactionalMap<String, Integer> map, String key, Random random) {
        int value = random.nextInt(3);
        return switch (random.nextInt(10)) {
            case 0 -> map.put(key, value);
            case 1 -> map.put(key, value, 1, HOURS);
            case 2 -> map.putIfAbsent(key, value);
            case 3 -> map.replace(key, value);
            case 4 -> map.remove(key);
            case 5 -> map.remove(key, value);
            case 6 -> map.getForUpdate(key);
            case 7 -> {
                map.set(key, value);
                yield List.of(map.containsKey(key), map.remove(key), map.containsKey(key));
            }
            case 8 -> {
                map.delete(key);
                yield map.getForUpdate(key);
            }
            default -> {
                map.set(key, value);
                yield map.get(key);
            }
        };
    }

    private static List<String> play(HazelcastInstance side) {
        var names = List.of(fresh("ledger"), fresh("journal"));
        var random = new Random(Sides.SEED);
        var seen = new ArrayList<String>();
        for (int round = 0; round < 40; round++) {
            var transaction = begin(side, new TransactionOptions().setTransactionType(TransactionType.values()[round % 2]));
            seen.add(transaction.getMap(names.get(0)).get("{p}0") + " " + transaction.getMap(names.get(1)).containsKey("{p}1"));
            for (int i = random.nextInt(6); i > 0; i--) {
                TransactionalMap<String, Integer> map = transaction.getMap(names.get(random.nextInt(2)));
                seen.add(describe(step(map, "{p}" + random.nextInt(3), random)));
            }
            TransactionalMap<String, Integer> map = transaction.getMap(names.get(0));
            seen.add(map.size() + " " + map.isEmpty() + describe(map.keySet()) + describe(map.values())
                    + describe(map.keySet(Predicates.notEqual("__key", "{p}1"))) + describe(map.values(Predicates.equal("this", 1))));
            seen.add("outside " + describe(side.getMap(names.get(0)).entrySet()));
            if (random.nextInt(4) == 0) {
                transaction.rollbackTransaction();
            } else {
                transaction.commitTransaction();
            }
            names.forEach(name -> seen.add("after " + describe(side.getMap(name).entrySet())));
        }
        return seen;
    }

    @Test
    void seededTransactionsAgree() {
        var expected = play(HAZELCAST);
        assertIterableEquals(expected, play(PAYGRID));
    }

    @Test
    void aThreadsOwnLockLetsItsTransactionPass() throws Exception {
        bothGive(List.of(false, true, 2, true), side -> {
            var map = side.getMap(fresh("held"));
            map.set("k", 1);
            map.lock("k");
            var transaction = begin(side, new TransactionOptions());
            var within = transaction.getMap(map.getName());
            boolean wrong = within.replace("k", 0, 3), right = within.replace("k", 1, 2);
            transaction.commitTransaction();
            return List.of(wrong, right, map.get("k"), map.isLocked("k"));
        });
    }

    @Test
    void oneThatHasTimedOutAppliesNothing() throws Exception {
        bothGive(true, side -> {
            var map = side.getMap(fresh("late"));
            var transaction = begin(side, new TransactionOptions().setTimeout(1, MILLISECONDS));
            long began = System.currentTimeMillis();
            Sides.await("the timeout", () -> System.currentTimeMillis() > began + 5);
            assertThrows(TransactionException.class, transaction::commitTransaction);
            transaction.rollbackTransaction();
            return map.isEmpty();
        });
    }

    @Test
    void twoSlotsOrAConflictApplyNothing() {
        var map = PAYGRID.getMap(fresh("refused"));
        for (var second : Map.of("b", "different slots", "{a}2", "has changed").entrySet()) {
            var transaction = begin(PAYGRID, new TransactionOptions());
            transaction.getMap(map.getName()).put("a", 1);
            transaction.getMap(map.getName()).put(second.getKey(), 1);
            map.set(second.getKey(), 2);
            var thrown = assertThrows(TransactionException.class, transaction::commitTransaction);
            assertTrue(thrown.getMessage().contains(second.getValue()), thrown.getMessage());
            transaction.rollbackTransaction();
        }
        assertEquals(Map.of("b", 2, "{a}2", 2), Map.copyOf(map));
    }
}

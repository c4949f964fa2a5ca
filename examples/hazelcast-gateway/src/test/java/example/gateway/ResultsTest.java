package example.gateway;

import static com.hazelcast.query.Predicates.*;
import static example.gateway.Sides.agree;
import static example.gateway.Sides.fresh;
import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.map.IMap;
import com.hazelcast.partition.PartitionAware;
import com.hazelcast.projection.Projections;
import com.hazelcast.query.PagingPredicate;
import com.hazelcast.query.Predicate;
import com.hazelcast.query.PredicateBuilder.EntryObject;
import java.math.BigDecimal;
import java.time.Instant;
import java.time.LocalDate;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Date;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Pages, partitions, projections, the aggregators that return more than a number, PredicateBuilder, Date and Instant. */
class ResultsTest {
    static final long NOON = Instant.parse("2024-01-05T12:00:00Z").toEpochMilli();
    static String compact;
    static String json;

    record Placed(String merchant, int number) implements PartitionAware<String> {
        @Override
        public String getPartitionKey() {
            return merchant;
        }
    }

    record Stamped(long millis, OffsetDateTime zoned, String text) {}

    @BeforeAll
    static void fillOrders() {
        var orders = new Orders(Sides.SEED).entries(60);
        compact = fill(60, i -> "o" + i, i -> orders.get("o" + i));
        json = fill(60, i -> "o" + i, i -> orders.get("o" + i).json());
    }

    private static String fill(int count, IntFunction<Object> key, IntFunction<Object> value) {
        var name = fresh("results");
        var entries = new HashMap<Object, Object>();
        for (int i = 0; i < count; i++) {
            entries.put(key.apply(i), value.apply(i));
        }
        List.of(Sides.HAZELCAST, Sides.PAYGRID).forEach(side -> side.getMap(name).putAll(entries));
        return name;
    }

    private static Object answer(String what, String map, Sides.Use<IMap<Object, Object>> use) {
        var answer = agree(what, map, use);
        assertFalse(answer instanceof Sides.Thrown, what + ": " + answer);
        return answer;
    }

    private static void refused(String saying, Executable call) {
        var message = assertThrows(RuntimeException.class, call).getMessage();
        assertTrue(message.contains(saying), message);
    }

    /** Goes forward, back, far ahead and past the end, and gives each page in its own order. */
    private static String walk(PagingPredicate<Object, Object> paging, Function<Predicate<Object, Object>, Collection<?>> read) {
        var pages = new ArrayList<>();
        for (int page : new int[] {0, 1, 2, 1, 5, 3, 6, 0, 40, 7}) {
            paging.setPage(page);
            pages.add(read.apply(paging).stream().map(Sides::describe).toList());
        }
        return pages.toString();
    }

    @Test
    void pagesHaveTheSameOrder() {
        List<IntFunction<Object>> kinds = List.of(i -> (i % 3 == 0 ? "\ud83d\ude00" : "\uff21") + i, i -> (i - 20L) << 31, i -> 20 - i,
                i -> UUID.nameUUIDFromBytes(new byte[] {(byte) i}), i -> (i - 9) / 4.0, i -> BigDecimal.valueOf(i * 37 % 50 - 9, 1),
                i -> new Date(NOON - i), i -> Instant.ofEpochSecond(i % 5, i), i -> LocalDate.of(2024, 1, 1).minusDays(i));
        assertAll(kinds.stream().map(kind -> () -> {
            var what = kind.apply(0).getClass().getSimpleName();
            var byKey = fill(45, kind, i -> i);
            answer("keys of " + what, byKey, m -> walk(pagingPredicate(6), m::keySet));
            answer("entries of " + what, byKey, m -> walk(pagingPredicate(sql("this > 3"), 5), m::entrySet));
            answer("values of " + what, fill(45, i -> "k" + i, i -> kind.apply(i % 13)), m -> walk(pagingPredicate(6), m::values));
        }));
        answer("by fields", json, m -> walk(pagingPredicate(sql("items > 1 AND NOT retries > 1"), 4), m::entrySet));
        answer("of nothing", fresh("empty"), m -> walk(pagingPredicate(4), m::keySet));
    }

    @Test
    void aPageBeginsAfterItsAnchorWhateverWasRemoved() {
        for (var key : List.<IntFunction<Object>>of(i -> "key" + i * 7919, i -> -i * 7919L, i -> new UUID(i * 7919L << 20, i))) {
            answer("equal values", fill(30, key, i -> i % 3), m -> {
                PagingPredicate<Object, Object> paging = pagingPredicate(4);
                var seen = new ArrayList<>();
                for (int page = 0; page < 6; page++, paging.nextPage()) {
                    seen.add(m.values(paging).toString() + paging.getAnchor());
                    m.delete(paging.getAnchor().getKey());
                }
                return seen.toString();
            });
        }
    }

    @Test
    void aPartitionHoldsTheSameKeys() {
        for (var key : List.<IntFunction<Object>>of(i -> "k" + i, i -> i, i -> (long) -i, i -> new UUID(i, 7))) {
            var map = fill(600, key, i -> i);
            var some = new HashSet<>(List.of(key.apply(1), key.apply(20), key.apply(300), "other"));
            Predicate<Object, Object> one = partitionPredicate(key.apply(500), alwaysTrue());
            Predicate<Object, Object> several = multiPartitionPredicate(some, sql("this > 5"));
            assertNotEquals("[]", answer("one partition", map, m -> m.entrySet(one)));
            answer("several", map, m -> m.values(several));
            answer("a count", map, m -> m.aggregate(Aggregators.count(), several));
            answer("a sum", map, m -> m.aggregate(Aggregators.integerSum(), one));
            answer("a projection", map, m -> m.project(Projections.singleAttribute("__key"), several));
            answer("pages", map, m -> walk(pagingPredicate(2), paging -> m.keySet(multiPartitionPredicate(some, paging))));
            answer("pages of one", map, m -> walk(pagingPredicate(1), paging -> m.entrySet(partitionPredicate(key.apply(1), paging))));
            answer("removeAll", map, m -> {
                m.removeAll(several);
                return m.keySet();
            });
        }
    }

    private static String deep(Object value) {
        return (value == null ? "" : value.getClass().getSimpleName()) + Arrays.deepToString(new Object[] {value});
    }

    @Test
    void projectionsGiveTheSameValuesAndTypes() {
        var anywhere = List.of("merchant", "note", "amount", "items", "rate", "confirmed", "card.bin", "legs[0].amount", "legs[2].amount",
                "tags[1]", "retries", "missing", "__key");
        var compactOnly = List.of("fee", "sent", "day", "weight", "level", "card", "legs[0]", "tags", "codes", "flags");
        assertAll(Stream.concat(anywhere.stream(), compactOnly.stream()).map(path -> () -> {
            for (var map : anywhere.contains(path) ? List.of(compact, json) : List.of(compact)) {
                if (map.equals(compact) && path.equals("legs[2].amount")) {
                    continue; // Hazelcast fails to send what it makes of a path that ends early
                }
                answer(path, map, m -> m.project(Projections.singleAttribute(path)).stream().map(ResultsTest::deep).toList());
                answer("a row with " + path, map, m -> m.project(Projections.multiAttribute("__key", path, "items"), sql("items > 2"))
                        .stream().map(row -> Arrays.stream(row).map(ResultsTest::deep).toList().toString()).toList());
            }
        }));
        answer("identity", json, m -> m.project(Projections.identity(), sql("items > 2")));
        answer("identity of Compact", fill(5, i -> new Placed("M", i), i -> new Payment("p", "pos", "M", i)), m -> m.project(Projections.identity()));
    }

    @Test
    void distinctMinByAndMaxBy() {
        var anywhere = List.of("merchant", "note", "items", "rate", "confirmed", "legs[any].acquirer", "tags[any]", "retries", "card");
        assertAll(Stream.concat(anywhere.stream(), Stream.of("fee", "day", "codes[any]")).map(path -> () -> {
            for (var map : anywhere.contains(path) ? List.of(compact, json) : List.of(compact)) {
                answer("distinct " + path, map, m -> m.aggregate(Aggregators.distinct(path)));
                answer("some distinct " + path, map, m -> m.aggregate(Aggregators.distinct(path), sql("items = 1")));
            }
        }));
        answer("distinct values", fill(9, i -> i, i -> new Payment("p", "pos", "M", i % 4)), m -> m.aggregate(Aggregators.distinct()));
        var numbers = List.of(1, 1L, 1.0, 1f, (short) 1, 0.5, 0.5f, 0.0, -0.0, "1", BigDecimal.ONE);
        answer("equal numbers", fill(numbers.size(), i -> i, numbers::get), m -> m.aggregate(Aggregators.distinct()).size());

        for (var map : List.of(fill(40, i -> "p" + i, i -> new Payment("p" + i, "pos", "M" + i % 3, i * 7 % 40)),
                fill(40, i -> (long) i, i -> new HazelcastJsonValue("{\"id\":\"p%d\",\"merchant\":\"M%d\",\"amount\":%d}".formatted(i, i % 3, i * 7 % 40))))) {
            for (var path : List.of("amount", "id", "__key")) {
                answer("the greatest " + path, map, m -> m.aggregate(Aggregators.maxBy(path)));
                answer("the least " + path, map, m -> m.aggregate(Aggregators.minBy(path), sql("merchant = M1")));
                answer("of none", map, m -> m.aggregate(Aggregators.minBy(path), sql("merchant = M9")));
            }
        }
    }

    @Test
    @SuppressWarnings("unchecked")
    void aPredicateBuilderSelectsTheSameKeys() {
        BiFunction<String, Function<EntryObject, Predicate<?, ?>>, Executable> check = (map, build) -> () -> {
            var predicate = (Predicate<Object, Object>) build.apply(newPredicateBuilder().getEntryObject());
            assertNotEquals("[]", answer(predicate.toString(), map, m -> m.keySet(predicate)));
            answer("inside another", map, m -> m.keySet(and(predicate, notEqual("amount", 300))));
        };
        var keyed = fill(20, i -> new OperationsTest.Account("A" + i % 2, i), i -> new Payment("p", "pos", "M", i));
        assertAll(check.apply(compact, e -> e.is("confirmed").and(e.get("amount").lessThan(500))),
                check.apply(compact, e -> e.get("state").equal(Orders.State.SENT).or(e.get("note").isNull())),
                check.apply(json, e -> e.isNot("confirmed").and(e.get("items").in(1, 2).or(e.get("rate").between(1, 2)))),
                check.apply(json, e -> e.key().greaterEqual("o5")),
                check.apply(json, e -> {
                    e.get("retries").isNotNull();
                    return e.get("items").equal(1); // which Hazelcast never applies
                }),
                check.apply(keyed, e -> e.key().get("number").greaterThan(7).and(e.get("amount").lessEqual(12))));
    }

    @Test
    void datesAndInstantsCompareToTheMillisecond() {
        for (var at : List.<IntFunction<Comparable<?>>>of(i -> new Date(NOON + i), i -> Instant.ofEpochMilli(NOON + i))) {
            var map = fill(9, i -> at.apply(-i), i -> at.apply(i - 4));
            for (var path : List.of("this", "__key")) {
                for (Predicate<Object, Object> test : List.<Predicate<Object, Object>>of(equal(path, at.apply(-1)), notEqual(path, at.apply(0)),
                        greaterThan(path, at.apply(-2)), lessEqual(path, at.apply(-3)), between(path, at.apply(-1), at.apply(1)),
                        in(path, at.apply(-2), at.apply(3)))) {
                    assertNotEquals("[]", answer(test.toString(), map, m -> m.entrySet(test)));
                }
                answer("the latest", map, m -> m.aggregate(Aggregators.comparableMax(path)));
                answer("the earliest", map, m -> m.aggregate(Aggregators.minBy(path)));
                answer("distinct", map, m -> m.aggregate(Aggregators.distinct(path)));
            }
        }
        var dates = fill(3, i -> i, i -> new Date(NOON + i - 1));
        answer("a number", dates, m -> m.keySet(greaterEqual("this", NOON)));
        answer("a Date's text", dates, m -> m.keySet(sql("this > 'Fri Jan 05 12:00:00 UTC 2024'")));
        refused("milliseconds", () -> Sides.PAYGRID.getMap(dates).keySet(sql("this > 'Fri Jan 05 12:00:00 CST 2024'")));

        var fields = fill(3, i -> i, i -> new Stamped(NOON + i, Instant.ofEpochMilli(NOON + i).atOffset(ZoneOffset.UTC), Instant.ofEpochMilli(NOON + i).toString()));
        for (int i = 0; i < 2; i++) {
            var instant = Instant.ofEpochMilli(NOON + i);
            assertNotEquals("[]", answer("an Instant's text", fields, m -> m.keySet(equal("text", instant))));
        }
        // Hazelcast throws for these.
        for (Predicate<Object, Object> test : List.<Predicate<Object, Object>>of(greaterThan("millis", new Date(NOON + 1)),
                greaterThan("zoned", new Date(NOON + 1)), greaterThan("zoned", Instant.ofEpochMilli(NOON + 1)))) {
            assertEquals(Set.of(2), Sides.PAYGRID.getMap(fields).keySet(test), test.toString());
        }
    }

    @Test
    void whatNeedsJavaIsRefusedByName() {
        IMap<Object, Object> orders = Sides.PAYGRID.getMap(compact);
        IMap<Object, Object> placed = Sides.PAYGRID.getMap(fill(2, i -> new Placed("M1", i), i -> i));
        IMap<Object, Object> legacy = Sides.PAYGRID.getMap(fill(2, i -> new OperationsTest.Legacy("x", i), i -> i));
        assertAll(() -> refused("a lambda as a predicate", () -> orders.values(entry -> true)),
                () -> refused("a lambda as a projection", () -> orders.project(entry -> 1)),
                () -> refused("ByKey", () -> orders.keySet(pagingPredicate(new ByKey(), 5))),
                () -> refused("orders by a Compact object", () -> orders.values(pagingPredicate(5))),
                () -> refused("Predicates.instanceOf", () -> orders.values(instanceOf(String.class))),
                () -> refused("java.sql.Timestamp", () -> orders.values(equal("sent", new java.sql.Timestamp(0)))),
                () -> refused("give a HashSet", () -> orders.values(multiPartitionPredicate(Set.of("a", "b"), alwaysTrue()))),
                () -> refused("__key.merchant", () -> placed.values(partitionPredicate("M1", alwaysTrue()))),
                () -> refused("Compact", () -> legacy.values(sql("__key.amount = 1"))),
                () -> refused("Map.executeOnKey", () -> orders.executeOnKey("k", entry -> null)),
                () -> refused("the queue", () -> Sides.PAYGRID.getQueue("q")));
    }

    static final class ByKey implements java.util.Comparator<Map.Entry<Object, Object>>, java.io.Serializable {
        @Override
        public int compare(Map.Entry<Object, Object> one, Map.Entry<Object, Object> other) {
            return one.getKey().toString().compareTo(other.getKey().toString());
        }
    }
}

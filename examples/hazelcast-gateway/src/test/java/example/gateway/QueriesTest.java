package example.gateway;

import static com.hazelcast.query.Predicates.*;
import static example.gateway.Sides.agree;
import static example.gateway.Sides.fresh;
import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.aggregation.Aggregator;
import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.config.IndexType;
import com.hazelcast.map.IMap;
import com.hazelcast.query.Predicate;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Predicates and aggregators, over Compact objects, JSON and plain values. */
class QueriesTest {
    static final int WHERE_STRINGS = 300;
    static final String COMPACT = fresh("compact");
    static final String JSON = fresh("json");
    static final String INDEXED = fresh("indexed");

    @BeforeAll
    static void fill() {
        var orders = new Orders(Sides.SEED).entries(80);
        var documents = new HashMap<Object, Object>();
        orders.forEach((key, order) -> documents.put(key, order.json()));
        for (var side : List.of(Sides.HAZELCAST, Sides.PAYGRID)) {
            side.getMap(COMPACT).putAll(orders);
            side.getMap(JSON).putAll(documents);
            side.getMap(INDEXED).addIndex(IndexType.HASH, "merchant");
            side.getMap(INDEXED).putAll(orders);
            side.getMap(INDEXED).addIndex(IndexType.SORTED, "amount");
            side.getMap(INDEXED).addIndex(IndexType.SORTED, "state", "items");
        }
    }

    private static Object answer(String what, String map, Sides.Use<IMap<Object, Object>> use) {
        var answer = agree(what + " on " + map, map, use);
        assertFalse(answer instanceof Sides.Thrown, what + ": " + answer);
        return answer;
    }

    @Test
    void whereStringsSelectTheSameKeys() {
        var orders = new Orders(Sides.SEED);
        var answers = new HashSet<>();
        assertAll(Stream.generate(() -> orders.where(2)).distinct().limit(WHERE_STRINGS).map(text -> () -> {
            for (var map : List.of(COMPACT, JSON, INDEXED)) {
                answers.add(answer(text, map, m -> m.keySet(sql(text))));
            }
        }));
        assertTrue(answers.size() > WHERE_STRINGS / 2, "the strings should select different keys");
    }

    @Test
    void buildersSelectTheSameKeys() {
        List<Predicate<Object, Object>> anywhere = List.of(
                equal("merchant", "Kim's Deli"), equal("merchant", "x' OR amount > '0"), equal("note", null), equal("note", "null"),
                notEqual("note", null), notEqual("items", 2), equal("amount", "300"), equal("confirmed", true), equal("rate", 0.75),
                in("merchant", "M1", "店"), in("items", 1, 2L), in("retries", 1, null), in("merchant"), between("amount", 200, 500L),
                between("merchant", "M1", "M2"), greaterThan("amount", 500), greaterEqual("rate", 1), lessThan("legs[any].amount", 100),
                lessEqual("card.country", (short) 1), like("note", "10\\%%"), ilike("merchant", "m1%"), regex("card.bin", "4[12]1+"),
                and(), or(), and(sql("items = 1 OR items = 2"), equal("confirmed", true)), not(or(equal("items", 0), not(like("note", "%")))),
                alwaysTrue(), alwaysFalse(), equal("state", Orders.State.SENT), in("state", Orders.State.NEW, Orders.State.DONE),
                equal("__key", "o3"), sql("%merchant = M1 AND %items IN (1, 2)"),
                not(greaterThan("retries", 0)), not(sql("legs[any].amount >= 500 OR NOT retries < 2")));
        List<Predicate<Object, Object>> compactOnly = List.of(
                greaterThan("fee", new BigDecimal("1.25")), lessThan("fee", 0), equal("day", LocalDate.of(2024, 1, 3)),
                lessThan("time", LocalTime.of(12, 0, 0, 1)), greaterEqual("created", LocalDateTime.of(2024, 1, 5, 3, 0)),
                lessThan("sent", OffsetDateTime.parse("2024-01-04T10:30:00-05:00")), equal("weight", 0.1f), equal("lane", -2),
                equal("level", 1), equal("codes[any]", 2), equal("flags[0]", true), sql("day >= '2024-01-07'"));
        assertAll(Stream.concat(anywhere.stream(), compactOnly.stream()).map(predicate -> () -> {
            for (var map : compactOnly.stream().anyMatch(p -> p == predicate) ? List.of(COMPACT) : List.of(COMPACT, JSON)) {
                answer(predicate.toString(), map, m -> m.keySet(predicate));
            }
        }));
        answer("entries", JSON, m -> m.entrySet(sql("items > 3")));
        answer("values", COMPACT, m -> m.values(sql("items > 3")).stream().map(order -> ((Orders.Order) order).json()).toList());
    }

    @Test
    void aggregatorsGiveTheSameValuesAndTypes() {
        List<Aggregator<Map.Entry<Object, Object>, ?>> anywhere = List.of(
                Aggregators.count(), Aggregators.count("note"), Aggregators.count("legs[any].amount"), Aggregators.longSum("amount"),
                Aggregators.longSum("legs[any].amount"), Aggregators.doubleSum("rate"), Aggregators.fixedPointSum("rate"),
                Aggregators.floatingPointSum("amount"), Aggregators.longAvg("amount"), Aggregators.doubleAvg("rate"),
                Aggregators.numberAvg("items"), Aggregators.longMin("amount"), Aggregators.longMax("legs[any].amount"),
                Aggregators.doubleMax("rate"), Aggregators.doubleMin("rate"), Aggregators.comparableMax("items"),
                Aggregators.comparableMin("merchant"), Aggregators.comparableMax("note"), Aggregators.comparableMax("__key"));
        List<Aggregator<Map.Entry<Object, Object>, ?>> compactOnly = List.of(
                Aggregators.integerSum("items"), Aggregators.integerAvg("card.country"), Aggregators.integerMax("retries"),
                Aggregators.bigDecimalSum("fee"), Aggregators.bigDecimalMin("fee"), Aggregators.comparableMax("created"),
                Aggregators.comparableMin("lane"), Aggregators.comparableMax("weight"));
        assertAll(Stream.concat(anywhere.stream(), compactOnly.stream()).map(aggregator -> () -> {
            var what = aggregator.getClass().getSimpleName() + " " + anywhere.indexOf(aggregator) + "/" + compactOnly.indexOf(aggregator);
            for (var map : compactOnly.stream().anyMatch(a -> a == aggregator) ? List.of(COMPACT) : List.of(COMPACT, JSON)) {
                answer(what, map, m -> m.aggregate(aggregator));
                answer(what + " of some", map, m -> m.aggregate(aggregator, sql("merchant = M1 OR confirmed")));
                answer(what + " of none", map, m -> m.aggregate(aggregator, sql("items > 9")));
            }
        }));
    }

    @Test
    void keysAndWholeValuesKeepTheirTypes() {
        var numbers = fresh("numbers");
        var texts = fresh("texts");
        var accounts = fresh("accounts");
        for (var side : List.of(Sides.HAZELCAST, Sides.PAYGRID)) {
            side.getMap(numbers).putAll(Map.of(2L, 20, 10L, 100, -3L, 9, 100L, -1));
            side.getMap(texts).putAll(Map.of("a", "10", "b", "9", "c", "abc", "d", "010", "e", "true"));
            side.getMap(accounts).putAll(Map.of(new OperationsTest.Account("A", 1), new BigDecimal("0.10"),
                    new OperationsTest.Account("B", 20), new BigDecimal("-12345678901234567890.25")));
        }
        for (var text : List.of("__key > 5", "__key IN (2, 100)", "this < 50 AND __key != 2", "this BETWEEN 9 AND 20")) {
            answer(text, numbers, m -> m.entrySet(sql(text)));
            answer(text, numbers, m -> m.aggregate(Aggregators.count(), sql(text)));
        }
        for (var text : List.of("this > '5'", "this LIKE '1%'", "this = '10'", "this = abc", "this ILIKE 'TRUE'")) {
            answer(text, texts, m -> m.entrySet(sql(text)));
        }
        answer("a key's field", accounts, m -> m.entrySet(sql("__key.number > 3")));
        answer("the greatest key", numbers, m -> m.aggregate(Aggregators.longMax("__key")));
        answer("the greatest number", numbers, m -> m.aggregate(Aggregators.integerMax()));
        answer("the sum", numbers, m -> m.aggregate(Aggregators.integerSum()));
        answer("the least text", texts, m -> m.aggregate(Aggregators.comparableMin()));
        answer("an exact sum", accounts, m -> m.aggregate(Aggregators.bigDecimalSum()));
        answer("an exact average", accounts, m -> m.aggregate(Aggregators.bigDecimalAvg()));
    }
}

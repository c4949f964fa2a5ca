package example.gateway;

import com.hazelcast.core.HazelcastJsonValue;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Collectors;

/** Seeded entries to query, as Compact objects and as JSON, and seeded WHERE strings for them. */
final class Orders {
    enum State { NEW, SENT, DONE }

    record Card(String bin, int country) {}

    record Leg(long amount, String acquirer) {}

    record Order(String merchant, String note, long amount, int items, double rate, boolean confirmed, State state, Card card,
            Leg[] legs, String[] tags, int[] codes, boolean[] flags, Integer retries, short lane, byte level, float weight,
            BigDecimal fee, LocalDate day, LocalTime time, LocalDateTime created, OffsetDateTime sent) {
        HazelcastJsonValue json() {
            return new HazelcastJsonValue("""
                    {"merchant":"%s","note":%s,"amount":%d,"items":%d,"rate":%s,"confirmed":%b,"state":"%s",\
                    "card":{"bin":"%s","country":%d},"legs":[%s],"tags":["%s"],"retries":%d}""".formatted(
                    merchant, note == null ? null : '"' + note + '"', amount, items, rate, confirmed, state, card.bin, card.country,
                    Arrays.stream(legs).map(leg -> "{\"amount\":%d,\"acquirer\":\"%s\"}".formatted(leg.amount, leg.acquirer))
                            .collect(Collectors.joining(",")),
                    String.join("\",\"", tags), retries));
        }
    }

    private static final List<String> MERCHANTS = List.of("M1", "M2", "M10", "m1", "Kim's Deli", "店");
    private static final List<String> NOTES = List.of("10% off", "a_b", "Rush", "rush order", "x".repeat(300));
    private static final List<String> TAGS = List.of("risk", "vip", "new");

    private final Random random;

    Orders(long seed) {
        random = new Random(seed);
    }

    private <T> T one(List<T> of) {
        return of.get(random.nextInt(of.size()));
    }

    Map<Object, Order> entries(int count) {
        var entries = new HashMap<Object, Order>();
        for (int i = 0; i < count; i++) {
            var legs = new Leg[1 + random.nextInt(3)];
            Arrays.setAll(legs, n -> new Leg(100L * random.nextInt(10), "A" + random.nextInt(3)));
            var created = LocalDateTime.of(2024, 1, 1 + random.nextInt(9), random.nextInt(24), 0, 0, random.nextInt(2) * 500_000_000);
            entries.put("o" + i, new Order(one(MERCHANTS), random.nextInt(4) == 0 ? null : one(NOTES), 100L * random.nextInt(12) - 100,
                    random.nextInt(6), random.nextInt(9) / 4.0, random.nextBoolean(), one(List.of(State.values())),
                    new Card("4" + random.nextInt(3) + "11", random.nextInt(4)), legs, new String[] {one(TAGS), one(TAGS)},
                    new int[] {random.nextInt(3), -1}, new boolean[] {random.nextBoolean(), true},
                    random.nextBoolean() ? null : random.nextInt(3), (short) -random.nextInt(4), (byte) random.nextInt(3),
                    random.nextInt(4) / 10f, BigDecimal.valueOf(random.nextInt(500) - 100, 2), created.toLocalDate(),
                    created.toLocalTime(), created, created.atOffset(ZoneOffset.ofHours(9))));
        }
        return entries;
    }

    String where(int depth) {
        return switch (depth == 0 ? 0 : random.nextInt(6)) {
            case 1 -> where(depth - 1) + " AND " + where(depth - 1);
            case 2 -> where(depth - 1) + " OR " + where(depth - 1);
            case 3 -> "(" + where(depth - 1) + " or " + where(depth - 1) + ") and " + test();
            case 4 -> "NOT (" + where(depth - 1) + ")";
            default -> test();
        };
    }

    private String test() {
        var not = random.nextInt(3) == 0 ? " NOT" : "";
        var comparison = " " + one(List.of("=", "==", "!=", "<>", "<", "<=", ">", ">=")) + " ";
        var hundreds = one(List.of("amount", "legs[0].amount", "legs[any].amount"));
        var small = one(List.of("items", "card.country", "retries"));
        return switch (random.nextInt(14)) {
            case 0 -> hundreds + comparison + 100 * random.nextInt(10);
            case 1 -> small + comparison + "'" + random.nextInt(4) + "'";
            case 2 -> "rate" + comparison + random.nextInt(9) / 4.0;
            case 3 -> "merchant" + comparison + quoted(one(MERCHANTS));
            case 4 -> hundreds + not + " BETWEEN " + 100 * random.nextInt(5) + " AND " + 100 * random.nextInt(11);
            case 5 -> "merchant" + not + " IN (" + quoted(one(MERCHANTS)) + ", " + quoted(one(MERCHANTS)) + ")";
            case 6 -> small + not + " IN (" + random.nextInt(4) + "," + random.nextInt(4) + ")";
            case 7 -> one(List.of("merchant", "note")) + not + one(List.of(" LIKE ", " ILIKE "))
                    + quoted(one(List.of("M%", "m_", "%1%", "10\\%%", "a\\_b", "rush%", "%")));
            case 8 -> "card.bin" + not + " REGEX " + quoted(one(List.of("4[01].*", "41", "\\d+")));
            case 9 -> one(List.of("note", "retries")) + one(List.of(" = null", " != null"));
            case 10 -> one(List.of("confirmed", "confirmed = false", "confirmed != true"));
            case 11 -> "state" + one(List.of(" = ", " != ")) + one(List.of(State.values()));
            case 12 -> one(List.of("tags[any]", "tags[1]")) + one(List.of(" = ", " != ")) + one(TAGS);
            default -> "__key" + one(List.of(" LIKE 'o1%'", " = o7", " > 'o5'"));
        };
    }

    private static String quoted(String text) {
        return "'" + text.replace("'", "''") + "'";
    }
}

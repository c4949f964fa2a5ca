import static java.util.concurrent.TimeUnit.HOURS;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.MINUTES;

import com.hazelcast.aggregation.Aggregators;
import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.config.IndexType;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.core.HazelcastJsonValue;
import com.hazelcast.map.IMap;
import com.hazelcast.map.listener.EntryExpiredListener;
import com.hazelcast.query.Predicates;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongConsumer;

/**
 * Package load, for Hazelcast's Java client. Arguments: the members' addresses. It answers each line
 * of its input with a line, and writes "expired KEY" for each entry that expires.
 */
public final class Driver {
    private static final long FIRST_EXPIRING = 1_000_000_000_000_000L;
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();

    private final IMap<String, HazelcastJsonValue> pending;
    private final IMap<String, HazelcastJsonValue> inflight;

    private record Payment(String key, String merchant, String acquirer, String system) {
        Payment(long number) {
            this("pay-" + Long.toString(10 * FIRST_EXPIRING + number).substring(1), "M" + number % 1000, "A" + number % 5, "S" + number % 3);
        }

        String fields() {
            return "{\"merchant\":\"" + merchant + "\",\"acquirer\":\"" + acquirer + "\",\"system\":\"" + system + "\"";
        }

        HazelcastJsonValue value() {
            String start = fields() + ",\"id\":\"" + key + "\",\"note\":\"";
            return new HazelcastJsonValue(start + "x".repeat(198 - start.length()) + "\"}");
        }
    }

    private Driver(HazelcastInstance client) {
        pending = client.getMap("pending");
        inflight = client.getMap("inflight");
    }

    public static void main(String[] members) {
        try {
            ClientConfig config = new ClientConfig();
            config.getNetworkConfig().addAddress(members).getAutoDetectionConfig().setEnabled(false);
            HazelcastInstance client = HazelcastClient.newHazelcastClient(config);
            while (client.getCluster().getMembers().size() < members.length) {
                Thread.sleep(100);
            }
            Driver driver = new Driver(client);
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(driver.answer(line.split(" ")));
            }
        } catch (Exception e) {
            e.printStackTrace();
        }
        System.exit(0);
    }

    private String answer(String[] words) throws Exception {
        switch (words[0]) {
            case "ready" -> pending.size();
            case "index" -> pending.addIndex(IndexType.HASH, "merchant");
            case "fill" -> forEach(Long.parseLong(words[1]), Long.parseLong(words[2]), work("put", 0));
            case "schedule" -> {
                pending.addEntryListener((EntryExpiredListener<String, HazelcastJsonValue>) e -> System.out.println("expired " + e.getKey()), true);
                forEach(0, words.length - 1, i -> {
                    Payment p = new Payment(FIRST_EXPIRING + i);
                    pending.set(p.key, p.value(), Long.parseLong(words[(int) i + 1]) - System.currentTimeMillis(), MILLISECONDS);
                });
            }
            default -> {
                return run(work(words[1], Long.parseLong(words[6])), Integer.parseInt(words[2]),
                        Long.parseLong(words[3]), Long.parseLong(words[4]), Long.parseLong(words[5]));
            }
        }
        return "";
    }

    private LongConsumer work(String name, long stored) {
        return switch (name) {
            case "put" -> number -> {
                Payment p = new Payment(number);
                pending.set(p.key, p.value(), 1, HOURS);
            };
            case "get" -> number -> {
                Payment p = new Payment(number * 7919 % stored);
                check(p.value().equals(pending.get(p.key)), "a get gave another value");
            };
            case "count" -> number -> check(count(pending, "merchant", new Payment(number).merchant) == stored / 1000, "a count was wrong");
            default -> number -> cycle(new Payment(number));
        };
    }

    /** Admits by put, count and check, which is not exact, and then records, releases and confirms. */
    private void cycle(Payment p) {
        inflight.set(p.key, new HazelcastJsonValue(p.fields() + "}"), 1, MINUTES);
        check(count(inflight, "merchant", p.merchant) <= 100 && count(inflight, "acquirer", p.acquirer) <= 2000
                && count(inflight, "system", p.system) <= 3000, "over a limit");
        pending.set(p.key, p.value(), 1, MINUTES);
        inflight.delete(p.key);
        check(pending.remove(p.key) != null, "a payment was gone before its confirm");
    }

    private static long count(IMap<String, HazelcastJsonValue> map, String field, String value) {
        return map.aggregate(Aggregators.count(), Predicates.equal(field, value));
    }

    private static void check(boolean condition, String otherwise) {
        if (!condition) {
            throw new IllegalStateException(otherwise);
        }
    }

    private static void forEach(long from, long to, LongConsumer work) throws Exception {
        AtomicLong next = new AtomicLong(from);
        onThreads(128, () -> {
            for (long number = next.getAndIncrement(); number < to; number = next.getAndIncrement()) {
                work.accept(number);
            }
            return "";
        });
    }

    /** Returns the time that the run took and then each operation's latency, in nanoseconds. */
    private static String run(LongConsumer work, int clients, long duration, long rate, long first) throws Exception {
        AtomicLong next = new AtomicLong();
        long start = System.nanoTime();
        String latencies = onThreads(clients, () -> {
            StringBuilder own = new StringBuilder();
            for (long arrival = System.nanoTime(); rate > 0 || arrival - start < duration; arrival = System.nanoTime()) {
                long number = next.getAndIncrement();
                if (rate > 0) {
                    arrival = start + number * 1_000_000_000 / rate;
                    if (arrival - start >= duration) {
                        break;
                    }
                    while (System.nanoTime() < arrival) {
                        LockSupport.parkNanos(arrival - System.nanoTime());
                    }
                }
                work.accept(first + number);
                own.append(' ').append(System.nanoTime() - arrival);
            }
            return own.toString();
        });
        return (System.nanoTime() - start) + latencies;
    }

    private static String onThreads(int count, Callable<String> task) throws Exception {
        List<Future<String>> running = new ArrayList<>();
        for (int i = 0; i < count; i++) {
            running.add(THREADS.submit(task));
        }
        StringBuilder joined = new StringBuilder();
        for (Future<String> each : running) {
            joined.append(each.get());
        }
        return joined.toString();
    }
}

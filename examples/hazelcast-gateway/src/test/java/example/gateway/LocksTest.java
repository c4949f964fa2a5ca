package example.gateway;

import static example.gateway.Sides.await;
import static example.gateway.Sides.bothGive;
import static example.gateway.Sides.fresh;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.hazelcast.map.IMap;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;

/** Key locks belong to a thread, count their holds, and keep other writers waiting. */
class LocksTest {
    @Test
    void randomSequencesOfTwoThreadsAgree() throws Exception {
        var name = fresh("locks");
        var threads = List.of(Executors.newSingleThreadExecutor(), Executors.newSingleThreadExecutor());
        var random = new Random(Sides.SEED);
        for (int step = 0; step < 300; step++) {
            var key = "k" + random.nextInt(2);
            int choice = random.nextInt(13);
            int value = step;
            threads.get(random.nextInt(2)).submit(() -> Sides.agree("step " + value + ": operation " + choice, name, map -> {
                switch (choice) {
                    case 0, 1 -> { return map.tryLock(key); }
                    case 2 -> { return map.tryLock(key, 1, MILLISECONDS, 600, SECONDS); }
                    case 3, 4, 5 -> map.unlock(key);
                    case 6 -> { return map.isLocked(key); }
                    case 7, 8 -> { return map.tryPut(key, value, 0, SECONDS); }
                    case 9 -> { return map.tryRemove(key, 0, SECONDS); }
                    case 10 -> map.forceUnlock(key);
                    case 11 -> map.clear();
                    default -> map.putAll(java.util.Map.of(key, value));
                }
                return map.get(key);
            })).get();
        }
        threads.forEach(thread -> thread.shutdown());
    }

    @Test
    void aWriterWaitsForTheUnlock() throws Exception {
        var name = fresh("waits");
        bothGive(List.of("holder", "waiter"), side -> {
            IMap<String, String> map = side.getMap(name);
            map.lock("k");
            var waiter = new FutureTask<>(() -> map.put("k", "waiter"));
            var thread = new Thread(waiter);
            thread.start();
            await("the writer to wait", () -> thread.getState() == Thread.State.WAITING);
            map.put("k", "holder");
            map.unlock("k");
            return List.of(waiter.get(), map.get("k"));
        });
    }

    @Test
    void aLeaseEndsALock() throws Exception {
        var name = fresh("leased");
        bothGive(true, side -> {
            side.getMap(name).lock("k", 300, MILLISECONDS);
            var other = new FutureTask<>(() -> side.getMap(name).tryLock("k", 60, SECONDS));
            new Thread(other).start();
            return other.get();
        });
    }

    @Test
    void clientsOnDifferentNodesExcludeEachOther() throws Exception {
        var name = fresh("counter");
        var pool = Executors.newFixedThreadPool(4);
        var tasks = List.of(Sides.PAYGRID, Sides.PAYGRID_SINGLE).stream().<Callable<Object>>map(side -> () -> {
            IMap<String, Integer> map = side.getMap(name);
            map.lock("n");
            map.set("n", map.getOrDefault("n", 0) + 1);
            map.unlock("n");
            return null;
        }).toList();
        for (var done : pool.invokeAll(Collections.nCopies(30, tasks).stream().flatMap(List::stream).toList())) {
            done.get();
        }
        pool.shutdown();
        assertEquals(60, Sides.PAYGRID.getMap(name).get("n"));
    }
}

package example.gateway;

import static java.util.concurrent.TimeUnit.MILLISECONDS;

import com.hazelcast.core.EntryView;
import com.hazelcast.map.IMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ForkJoinPool;

/**
 * Copies maps from Hazelcast to paygrid, each entry with the time that it has left.
 *
 * <pre>CopyEntries [NAME@]FROM [NAME@]TO MAP...</pre>
 *
 * Stop the writers first: an entry that is removed at the source after it was copied would live on.
 * Java-serialized classes must be on the class path; Compact ones need not be.
 */
public final class CopyEntries {
    private static final int AT_ONCE = 32;

    private CopyEntries() {}

    public static void main(String[] args) throws InterruptedException, ExecutionException {
        if (args.length < 3) {
            System.err.println("usage: CopyEntries [NAME@]FROM [NAME@]TO MAP...");
            System.exit(2);
        }
        var from = Clients.hazelcast(args[0]);
        var to = Clients.paygrid(args[1]);
        try {
            for (int i = 2; i < args.length; i++) {
                copy(from.getMap(args[i]), to.getMap(args[i]));
            }
        } finally {
            from.shutdown();
            to.shutdown();
        }
    }

    private static void copy(IMap<Object, Object> from, IMap<Object, Object> to) throws InterruptedException, ExecutionException {
        var keys = from.keySet().stream().toList();
        var pool = new ForkJoinPool(AT_ONCE);
        try {
            var gone = pool.submit(() -> keys.parallelStream().filter(key -> !copy(from.getEntryView(key), to)).toList()).get();
            gone.forEach(key -> System.out.println(from.getName() + ": " + key + " went before it was copied"));
            System.out.println(from.getName() + ": copied " + (keys.size() - gone.size()) + " entries");
        } finally {
            pool.shutdown();
        }
    }

    private static boolean copy(EntryView<Object, Object> entry, IMap<Object, Object> to) {
        if (entry == null) {
            return false; // it expired meanwhile, at the source
        }
        long maxIdle = finite(entry.getMaxIdle());
        long deadline = finite(entry.getExpirationTime());
        if (maxIdle != 0) {
            // The expiration time is then the earlier of two, and the idle time starts afresh.
            long written = entry.getLastUpdateTime() > 0 ? entry.getLastUpdateTime() : System.currentTimeMillis();
            deadline = finite(entry.getTtl()) == 0 ? 0 : written + entry.getTtl();
        }
        // An entry that is due gets a millisecond, so that it expires in paygrid and its listener runs.
        long ttl = deadline == 0 ? 0 : Math.max(deadline - System.currentTimeMillis(), 1);
        to.set(entry.getKey(), entry.getValue(), ttl, MILLISECONDS, maxIdle, MILLISECONDS);
        return true;
    }

    /** Returns 0, which means none in a put, for what means none in an entry's view. */
    private static long finite(long millis) {
        return millis < 0 || millis == Long.MAX_VALUE ? 0 : millis;
    }
}

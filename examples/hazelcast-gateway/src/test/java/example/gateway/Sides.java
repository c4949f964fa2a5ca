package example.gateway;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.fail;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.config.RoutingMode;
import com.hazelcast.config.FileSystemXmlConfig;
import com.hazelcast.config.security.TokenEncoding;
import com.hazelcast.config.security.TokenIdentityConfig;
import com.hazelcast.core.Hazelcast;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.io.FileNotFoundException;
import java.io.UncheckedIOException;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.TimeUnit;

/** The two sides of every comparison: clients of a real Hazelcast member, and of paygrid's nodes. */
final class Sides {
    static final String PAYGRID_ADDRESSES =
            Objects.requireNonNull(System.getProperty("paygrid"), "give the nodes as -Dpaygrid=host:port,host:port");
    static final String HAZELCAST_ADDRESS = startMember();

    static final HazelcastInstance HAZELCAST = Clients.hazelcast(HAZELCAST_ADDRESS);
    static final HazelcastInstance PAYGRID = Clients.paygrid(PAYGRID_ADDRESSES);
    static final HazelcastInstance PAYGRID_SINGLE = HazelcastClient.newHazelcastClient(singleMember());

    static final long SEED = Long.getLong("seed", 1);

    interface Use<T> {
        Object on(T target) throws Exception;
    }

    private Sides() {}

    private static String startMember() {
        try {
            var config = new FileSystemXmlConfig("hazelcast.xml");
            config.getNetworkConfig().setPort(0);
            return "127.0.0.1:" + Hazelcast.newHazelcastInstance(config).getCluster().getLocalMember().getAddress().getPort();
        } catch (FileNotFoundException e) {
            throw new UncheckedIOException(e);
        }
    }

    /** Gives the token as token credentials, where Clients gives it as a password. */
    static ClientConfig singleMember() {
        var config = Clients.config(PAYGRID_ADDRESSES, RoutingMode.SINGLE_MEMBER);
        var token = System.getenv().getOrDefault("PAYGRID_TOKEN", "none");
        config.getSecurityConfig().setTokenIdentityConfig(new TokenIdentityConfig(TokenEncoding.NONE, token));
        return config;
    }

    static String fresh(String name) {
        return name + "-" + UUID.randomUUID();
    }

    /** Asserts that both sides give the same result or throw the same class, and returns that. */
    static Object agree(String what, String map, Use<IMap<Object, Object>> use) {
        return agree(what, PAYGRID, map, use);
    }

    static Object agree(String what, HazelcastInstance paygrid, String map, Use<IMap<Object, Object>> use) {
        var expected = outcome(() -> use.on(HAZELCAST.getMap(map)));
        assertEquals(expected, outcome(() -> use.on(paygrid.getMap(map))), what + " (seed " + SEED + ")");
        return expected;
    }

    /** Asserts that a scenario runs to its end on both sides, with the result that is given. */
    static void bothGive(Object expected, Use<HazelcastInstance> scenario) throws Exception {
        assertEquals(expected, scenario.on(HAZELCAST), "on Hazelcast");
        assertEquals(expected, scenario.on(PAYGRID), "on paygrid");
    }

    static Object outcome(Callable<Object> call) {
        try {
            return describe(call.call());
        } catch (Exception e) {
            return new Thrown(e);
        }
    }

    /** Equal to another of the same class. */
    record Thrown(Exception cause) {
        @Override
        public boolean equals(Object other) {
            return other instanceof Thrown that && cause.getClass() == that.cause.getClass();
        }

        @Override
        public int hashCode() {
            return cause.getClass().hashCode();
        }
    }

    /** Gives a value with its class, and a collection in an order of its own. */
    static String describe(Object value) {
        if (value instanceof Map<?, ?> map) {
            return describe(map.entrySet());
        } else if (value instanceof Collection<?> all) {
            return all.stream().map(Sides::describe).sorted().toList().toString();
        } else if (value instanceof Map.Entry<?, ?> entry) {
            return List.of(describe(entry.getKey()), describe(entry.getValue())).toString();
        } else if (value instanceof byte[] bytes) {
            return java.util.Arrays.toString(bytes);
        }
        return value == null ? "null" : value.getClass().getSimpleName() + ":" + value;
    }

    static void await(String what, Callable<Boolean> condition) throws Exception {
        long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(1);
        while (!condition.call()) {
            if (System.nanoTime() > deadline) {
                fail("gave up waiting for " + what);
            }
            Thread.sleep(10);
        }
    }
}

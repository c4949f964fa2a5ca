package example.gateway;

import static example.gateway.Sides.await;
import static example.gateway.Sides.fresh;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.config.RoutingMode;
import com.hazelcast.config.NearCacheConfig;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import java.util.Objects;
import org.junit.jupiter.api.Test;

/** A near cache answers reads, and follows what another client does. */
class NearCacheTest {
    private static void awaitCached(IMap<Object, Object> near, Object key, Object value) throws Exception {
        await(key + " to be cached as " + value, () -> {
            long hits = near.getLocalMapStats().getNearCacheStats().getHits();
            return Objects.equals(value, near.get(key)) && near.getLocalMapStats().getNearCacheStats().getHits() > hits;
        });
    }

    private static void follows(ClientConfig config, HazelcastInstance writer) throws Exception {
        var client = HazelcastClient.newHazelcastClient(config.addNearCacheConfig(new NearCacheConfig("near*")));
        try {
            IMap<Object, Object> near = client.getMap(fresh("near"));
            IMap<Object, Object> far = writer.getMap(near.getName());
            for (Object key : new Object[] {"text", 7L, new Payment("p", "pos", "M1", 1)}) {
                awaitCached(near, key, null);
                far.set(key, 1);
                awaitCached(near, key, 1);
            }
            client.getDistributedObjects(); // which closes the proxies of maps that are not listed
            far.delete(7L);
            awaitCached(near, 7L, null);
            far.setTtl("text", 1, SECONDS);
            awaitCached(near, "text", null);
            for (Runnable empty : new Runnable[] {far::clear, far::evictAll}) {
                far.set("text", 2);
                awaitCached(near, "text", 2);
                empty.run();
                awaitCached(near, "text", null);
            }
            assertEquals(0, near.size());
        } finally {
            client.shutdown();
        }
    }

    @Test
    void writesExpiryAndClearInvalidate() throws Exception {
        follows(Clients.config(Sides.HAZELCAST_ADDRESS, RoutingMode.ALL_MEMBERS), Sides.HAZELCAST);
        follows(Clients.withToken(Clients.config(Sides.PAYGRID_ADDRESSES, RoutingMode.ALL_MEMBERS)), Sides.PAYGRID_SINGLE);
        follows(Sides.singleMember(), Sides.PAYGRID);
    }
}

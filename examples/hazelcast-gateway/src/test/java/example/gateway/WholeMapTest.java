package example.gateway;

import static example.gateway.Sides.await;
import static example.gateway.Sides.fresh;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.hazelcast.core.DistributedObjectEvent;
import com.hazelcast.core.DistributedObjectListener;
import com.hazelcast.core.EntryAdapter;
import com.hazelcast.core.EntryEvent;
import com.hazelcast.core.HazelcastInstance;
import com.hazelcast.map.IMap;
import com.hazelcast.map.MapEvent;
import com.hazelcast.map.listener.MapListener;
import com.hazelcast.query.Predicates;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

/** What is heard and listed of whole maps. */
class WholeMapTest {
    static final class Heard extends EntryAdapter<Object, Object> {
        final List<String> events = new CopyOnWriteArrayList<>();

        @Override
        public void onEntryEvent(EntryEvent<Object, Object> event) {
            events.add(event.getEventType() + " " + event.getKey());
        }

        @Override
        public void onMapEvent(MapEvent event) {
            events.add(event.getEventType() + " " + event.getNumberOfEntriesAffected());
        }
    }

    private static List<?> empty(HazelcastInstance side, HazelcastInstance other) throws Exception {
        IMap<Object, Object> map = other.getMap(fresh("emptied"));
        map.putAll(Map.of("a", 1, "b", 2, "c", 3));
        var heard = List.of(new Heard(), new Heard(), new Heard());
        IMap<Object, Object> watched = side.getMap(map.getName());
        watched.addEntryListener((MapListener) heard.get(0), true);
        watched.addEntryListener((MapListener) heard.get(1), (Object) "a", true);
        watched.addEntryListener((MapListener) heard.get(2), Predicates.equal("this", 9), true);
        map.lock("b");
        map.evictAll();
        map.unlock("b");
        map.clear();
        map.clear();
        map.set("a", 9);
        await("three events each", () -> heard.stream().allMatch(each -> each.events.contains("ADDED a") && each.events.size() >= 3));
        return heard.stream().map(each -> each.events.stream().sorted().toList()).toList();
    }

    @Test
    void clearAndEvictAllAreHeardOnceWithTheirCounts() throws Exception {
        var expected = empty(Sides.HAZELCAST, Sides.HAZELCAST);
        assertEquals(List.of("ADDED a", "CLEAR_ALL 1", "EVICT_ALL 2"), expected.get(0));
        assertEquals(expected, empty(Sides.PAYGRID, Sides.PAYGRID_SINGLE));
        assertEquals(expected, empty(Sides.PAYGRID_SINGLE, Sides.PAYGRID));
    }

    private static List<?> comeAndGo(HazelcastInstance side, HazelcastInstance other) throws Exception {
        var name = fresh("object");
        var heard = new CopyOnWriteArrayList<String>();
        var registration = side.addDistributedObjectListener(new DistributedObjectListener() {
            @Override
            public void distributedObjectCreated(DistributedObjectEvent event) {
                distributedObjectDestroyed(event);
            }

            @Override
            public void distributedObjectDestroyed(DistributedObjectEvent event) {
                if (event.getObjectName().equals(name)) {
                    heard.add(event.getEventType() + " " + event.getServiceName() + " " + event.getSource().equals(other.getLocalEndpoint().getUuid()));
                }
            }
        });
        var seen = new ArrayList<Object>();
        for (Runnable step : List.<Runnable>of(() -> other.getMap(name), () -> {
            other.getMap(name).set("k", 1);
            other.getMap(name).destroy();
        })) {
            int before = heard.size();
            step.run();
            await("an event", () -> heard.size() > before);
            seen.add(side.getDistributedObjects().stream().anyMatch(object -> object.getName().equals(name)));
        }
        assertTrue(side.removeDistributedObjectListener(registration));
        return List.of(seen, heard);
    }

    @Test
    void aMapIsListedFromGetMapUntilDestroy() throws Exception {
        var expected = comeAndGo(Sides.HAZELCAST, Sides.HAZELCAST);
        assertEquals(List.of(true, false), expected.get(0));
        assertEquals(expected, comeAndGo(Sides.PAYGRID, Sides.PAYGRID_SINGLE));
        assertEquals(expected, comeAndGo(Sides.PAYGRID_SINGLE, Sides.PAYGRID));
    }
}

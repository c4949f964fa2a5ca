package example.gateway;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.ClientConfig;
import com.hazelcast.client.config.RoutingMode;
import com.hazelcast.core.HazelcastInstance;

/** Connects the stock client. Only the addresses say whether it reaches Hazelcast or paygrid. */
public final class Clients {
    private Clients() {}

    /** Takes "host:port,host:port", with "name@" in front for a cluster that is not called dev. */
    public static ClientConfig config(String cluster, RoutingMode routing) {
        var config = new ClientConfig();
        int at = cluster.indexOf('@');
        if (at >= 0) {
            config.setClusterName(cluster.substring(0, at));
        }
        var network = config.getNetworkConfig().addAddress(cluster.substring(at + 1).split(","));
        network.getAutoDetectionConfig().setEnabled(false);
        network.getClusterRoutingConfig().setRoutingMode(routing);
        return config;
    }

    public static HazelcastInstance connect(String cluster) {
        return HazelcastClient.newHazelcastClient(config(cluster, RoutingMode.ALL_MEMBERS));
    }
}

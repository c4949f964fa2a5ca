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

    /** Gives the token in PAYGRID_TOKEN, if there is one, as the password. */
    public static ClientConfig withToken(ClientConfig config) {
        String token = System.getenv("PAYGRID_TOKEN");
        if (token != null) {
            config.getSecurityConfig().setUsernamePasswordIdentityConfig("gateway", token);
        }
        return config;
    }

    public static HazelcastInstance hazelcast(String cluster) {
        return HazelcastClient.newHazelcastClient(config(cluster, RoutingMode.ALL_MEMBERS));
    }

    public static HazelcastInstance paygrid(String cluster) {
        return HazelcastClient.newHazelcastClient(withToken(config(cluster, RoutingMode.ALL_MEMBERS)));
    }
}

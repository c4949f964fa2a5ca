import com.hazelcast.config.Config;
import com.hazelcast.config.IndexConfig;
import com.hazelcast.config.IndexType;
import com.hazelcast.config.MetadataPolicy;
import com.hazelcast.config.NetworkConfig;
import com.hazelcast.core.Hazelcast;
import java.util.List;

/** A Hazelcast member on loopback, with one backup. Arguments: its own address, then every member's. */
public final class Member {
    public static void main(String[] args) {
        Config config = new Config().setProperty("hazelcast.socket.bind.any", "false").setProperty("hazelcast.wait.seconds.before.join", "0");
        NetworkConfig network = config.getNetworkConfig();
        network.setPort(Integer.parseInt(args[0].split(":")[1])).setPortAutoIncrement(false);
        network.getInterfaces().setEnabled(true).addInterface("127.0.0.1");
        network.getJoin().getAutoDetectionConfig().setEnabled(false);
        network.getJoin().getMulticastConfig().setEnabled(false);
        network.getJoin().getTcpIpConfig().setEnabled(true).setMembers(List.of(args).subList(1, args.length));

        // Metadata speeds up queries that have no index, and costs every put.
        config.getMapConfig("pending").setBackupCount(1).setMetadataPolicy(MetadataPolicy.OFF);
        config.getMapConfig("inflight").setBackupCount(1).setMetadataPolicy(MetadataPolicy.OFF);
        for (String field : List.of("merchant", "acquirer", "system")) {
            config.getMapConfig("inflight").addIndexConfig(new IndexConfig(IndexType.HASH, field));
        }
        Hazelcast.newHazelcastInstance(config);
    }
}

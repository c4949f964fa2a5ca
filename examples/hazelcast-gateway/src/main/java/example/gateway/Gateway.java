package example.gateway;

import com.hazelcast.client.HazelcastClient;
import com.hazelcast.client.config.RoutingMode;
import com.hazelcast.core.HazelcastException;
import com.hazelcast.core.HazelcastInstance;
import java.time.Duration;
import java.util.UUID;

/**
 * Takes payments until it is stopped, confirms two of three, and prints what becomes of each.
 *
 * <pre>Gateway ADDRESSES [ALL_MEMBERS|SINGLE_MEMBER] [PAYMENTS]</pre>
 *
 * After PAYMENTS payments it only reverses.
 */
public final class Gateway {
    private static final Duration CONFIRM_WITHIN = Duration.ofSeconds(2);

    private final FlowControl flow;
    private final SystemLimit systems;
    private final Reversals reversals;

    private Gateway(HazelcastInstance hazelcast) {
        flow = new FlowControl(hazelcast, 100);
        systems = new SystemLimit(hazelcast, 100);
        reversals = new Reversals(hazelcast, payment -> report("reversed", payment));
    }

    public static void main(String[] args) throws InterruptedException {
        var config = Clients.config(args[0], args.length > 1 ? RoutingMode.valueOf(args[1]) : RoutingMode.ALL_MEMBERS);
        config.setProperty("hazelcast.client.shuffle.member.list", "false");
        var gateway = new Gateway(HazelcastClient.newHazelcastClient(Clients.withToken(config)));
        long payments = args.length > 2 ? Long.parseLong(args[2]) : Long.MAX_VALUE;
        for (long n = 0; n < payments; n++) {
            var payment = new Payment(UUID.randomUUID().toString(), "pos" + n % 7, "M" + n % 5, 100 + n);
            try {
                gateway.pay(payment, n % 3 != 0);
            } catch (HazelcastException | IllegalMonitorStateException e) {
                // The call's node was lost, or its lock's lease ran out. The entries that it leaves expire.
                report("interrupted", payment);
            }
            Thread.sleep(10);
        }
        Thread.currentThread().join();
    }

    private void pay(Payment payment, boolean confirms) {
        if (!flow.enter(payment) || !systems.enter(payment)) {
            flow.leave(payment);
            report("refused", payment);
            return;
        }
        reversals.expect(payment, CONFIRM_WITHIN);
        report("authorized", payment);
        if (confirms) {
            report("confirming", payment);
            report(reversals.confirm(payment.id()) ? "confirmed" : "late", payment);
        }
        systems.leave(payment);
        flow.leave(payment);
    }

    private static void report(String what, Payment payment) {
        System.out.println(what + " " + payment.id());
    }
}

package fanfold.storm;

import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.DaemonConfig;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;

/**
 * Runs a topology in a LocalCluster. Its output is the tasks' STATUS and ERROR frames, and it obeys DRAIN and
 * STOP. When its input ends, so does it.
 */
public final class Local {
    private static final long ABORT_MILLIS = 2_000;

    /** The one argument is a folder that has spec.json. */
    public static void main(String[] arguments) {
        File folder = new File(arguments[0]);
        DataOutputStream out = new DataOutputStream(new BufferedOutputStream(System.out));
        System.setOut(System.err);
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Child.watcher = frame -> tell(out, frame);
        Child.daemon(() -> start(folder)).start();
        try (DataInputStream orders = new DataInputStream(System.in)) {
            while (true) {
                Frame order = Frame.read(orders);
                if (order.kind() == Frame.DRAIN) {
                    Child.drainAll();
                } else {
                    Child.daemon(() -> finish(order.id() == 1)).start();
                }
            }
        } catch (IOException ended) {
            Child.stopAll(false, ABORT_MILLIS);
            Runtime.getRuntime().halt(0);
        }
    }

    @SuppressWarnings("unchecked")
    private static void start(File folder) {
        try {
            Map<String, Object> json = Spec.json(Path.of(folder.getPath(), "spec.json"));
            Spec spec = Spec.of(json, folder.getPath());
            Map<String, Object> daemons = new HashMap<>();
            daemons.put(Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"));
            daemons.put(Config.STORM_ZOOKEEPER_PORT, startZooKeeper(new File(folder, "zookeeper")));
            daemons.put(Config.STORM_LOCAL_HOSTNAME, "localhost");
            daemons.put(DaemonConfig.SUPERVISOR_MONITOR_FREQUENCY_SECS, 1);
            daemons.put(DaemonConfig.STORM_METRIC_STORE_CLASS, "org.apache.storm.metricstore.NoOpMetricStore");
            daemons.put(DaemonConfig.STORM_DAEMON_METRICS_REPORTER_PLUGINS, List.of());
            LocalCluster cluster = new LocalCluster.Builder().withDaemonConf(daemons).withSupervisors(1).build();
            Map<String, Object> config = new HashMap<>((Map<String, Object>) json.get("config"));
            cluster.submitTopology(spec.name(), config, spec.topology(false));
        } catch (Exception error) {
            Child.watcher.accept(Frame.error("Storm could not start the topology: " + error));
        }
    }

    /** LocalCluster's own would listen on every interface. */
    private static int startZooKeeper(File folder) throws Exception {
        System.setProperty("zookeeper.forceSync", "no");
        NIOServerCnxnFactory factory = new NIOServerCnxnFactory();
        factory.configure(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        factory.startup(new ZooKeeperServer(folder, folder, 2000));
        return factory.getLocalPort();
    }

    private static synchronized void tell(DataOutputStream out, Frame frame) {
        try {
            frame.write(out);
            out.flush();
        } catch (IOException ended) {
            // The caller has gone, and the input has ended too.
        }
    }

    /** Closing the cluster would take seconds, and nothing of it is kept. */
    private static void finish(boolean completed) {
        Child.stopAll(completed, Integer.MAX_VALUE);
        Runtime.getRuntime().halt(0);
    }
}

package fanfold.storm;

import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.NIOServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;
import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.topology.BasicBoltExecutor;
import org.apache.storm.tuple.Tuple;

/**
 * Runs a topology in a LocalCluster. It prints each task's figures, a line at a time, and obeys the lines
 * "drain" and "completed". When its input ends, so does it.
 */
public final class Local {
    private static final class Relay extends BaseBasicBolt {
        @Override
        public void execute(Tuple tuple, BasicOutputCollector collector) {
            System.out.println(new String(tuple.getBinary(0), StandardCharsets.UTF_8));
        }

        @Override
        public void declareOutputFields(OutputFieldsDeclarer declarer) {}
    }

    /** The one argument is a folder that has spec.json. */
    @SuppressWarnings("unchecked")
    public static void main(String[] arguments) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Map<String, Object> json = Spec.json(Path.of(arguments[0], "spec.json"));
        Spec spec = Spec.of(json, arguments[0]);
        Map<String, Object> daemons = new HashMap<>();
        daemons.put(Config.STORM_ZOOKEEPER_SERVERS, List.of("127.0.0.1"));
        daemons.put(Config.STORM_ZOOKEEPER_PORT, startZooKeeper(new File(arguments[0], "zookeeper")));
        daemons.put(Config.STORM_LOCAL_HOSTNAME, "localhost");
        daemons.put("supervisor.monitor.frequency.secs", 1);
        LocalCluster cluster = new LocalCluster.Builder().withDaemonConf(daemons).withSupervisors(1).build();
        Map<String, Object> config = new HashMap<>((Map<String, Object>) json.get("config"));
        cluster.submitTopology(spec.name(), config, spec.topology(new BasicBoltExecutor(new Relay())));
        obey(new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)));
        // Closing the cluster takes seconds, and the caller deletes all that it wrote.
        Runtime.getRuntime().halt(0);
    }

    /** LocalCluster's own would listen on every interface. */
    private static int startZooKeeper(File folder) throws Exception {
        System.setProperty("zookeeper.forceSync", "no");
        NIOServerCnxnFactory factory = new NIOServerCnxnFactory();
        factory.configure(new InetSocketAddress(InetAddress.getByName("127.0.0.1"), 0), 0);
        factory.startup(new ZooKeeperServer(folder, folder, 2000));
        return factory.getLocalPort();
    }

    private static void obey(BufferedReader orders) throws Exception {
        String order = orders.readLine();
        for (; "drain".equals(order); order = orders.readLine()) {
            Child.ALL.forEach(Child::drain);
        }
        List<Child> children = List.copyOf(Child.ALL);
        for (Child child : children) {
            child.stop("completed".equals(order));
        }
        children.forEach(Child::awaitStop);
    }
}

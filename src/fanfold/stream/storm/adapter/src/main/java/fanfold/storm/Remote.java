package fanfold.storm;

import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.storm.StormSubmitter;
import org.apache.storm.generated.AlreadyAliveException;
import org.apache.storm.generated.KillOptions;
import org.apache.storm.generated.NotAliveException;
import org.apache.storm.generated.TopologySummary;
import org.apache.storm.utils.NimbusClient;
import org.apache.storm.utils.Utils;

/** Speaks to a cluster's Nimbus. It prints its answer, or the cause of its failure and exits with 1. */
public final class Remote {
    /** The arguments are "submit", "list" or "kill", and a file of JSON. */
    @SuppressWarnings("unchecked")
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> json = Spec.json(Path.of(arguments[1]));
        Map<String, Object> config = new HashMap<>((Map<String, Object>) json.get("config"));
        String name = (String) json.get("name");
        Map<String, Object> client = Utils.readStormConfig();
        client.putAll(config);
        try (NimbusClient nimbus = NimbusClient.Builder.withConf(client).build()) {
            switch (arguments[0]) {
                case "submit" -> {
                    Spec spec = Spec.of(json, null);
                    System.setProperty("storm.jar", (String) json.get("jar"));
                    PythonBolt monitor = json.get("page") == null ? null : new PythonBolt(spec);
                    if (!nimbus.getClient().isTopologyNameAllowed(name)) {
                        throw new AlreadyAliveException();
                    }
                    StormSubmitter.submitTopology(name, config, spec.topology(monitor));
                }
                case "kill" -> {
                    KillOptions options = new KillOptions();
                    options.set_wait_secs(((Number) json.get("wait")).intValue());
                    nimbus.getClient().killTopologyWithOpts(name, options);
                }
                default -> {
                    for (TopologySummary each : nimbus.getClient().getTopologySummaries()) {
                        System.out.printf("%s\t%s\t%d\t%d%n",
                                each.get_name(), each.get_status(), each.get_num_workers(), each.get_uptime_secs());
                    }
                }
            }
        } catch (AlreadyAliveException error) {
            fail("a topology named " + name + " is running already");
        } catch (NotAliveException error) {
            fail("no topology named " + name + " is running");
        } catch (Exception error) {
            fail(error.getMessage() == null ? error.toString() : error.getMessage());
        }
        System.exit(0);
    }

    private static void fail(String cause) {
        System.out.println(cause);
        System.exit(1);
    }
}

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
import org.apache.storm.utils.NimbusLeaderNotFoundException;
import org.apache.storm.utils.Utils;

/** Speaks to a cluster's Nimbus. It prints its answer, or the cause of its failure and exits with 1. */
public final class Remote {
    /** The arguments are "submit", "list" or "kill", and a file of JSON. */
    @SuppressWarnings("unchecked")
    public static void main(String[] arguments) throws Exception {
        Map<String, Object> json = Spec.json(Path.of(arguments[1]));
        String name = (String) json.get("name");
        try (NimbusClient nimbus = NimbusClient.Builder.withConf(Utils.readStormConfig()).build()) {
            switch (arguments[0]) {
                case "submit" -> {
                    Spec spec = Spec.of(json, null);
                    System.setProperty("storm.jar", (String) json.get("jar"));
                    if (!nimbus.getClient().isTopologyNameAllowed(name)) {
                        throw new AlreadyAliveException();
                    }
                    Map<String, Object> config = new HashMap<>((Map<String, Object>) json.get("config"));
                    StormSubmitter.submitTopology(name, config, spec.topology(json.get("page") != null));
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
            fail("a topology named " + name + " is running already. Kill it first, or wait until it has gone.");
        } catch (NotAliveException error) {
            fail("no topology named " + name + " is running.");
        } catch (NimbusLeaderNotFoundException error) {
            fail("no leader answers there. Is the cluster up? --nimbus says where it is.");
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

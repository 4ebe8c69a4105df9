package fanfold.storm;

import java.io.IOException;
import java.io.Serializable;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.shade.net.minidev.json.JSONValue;
import org.apache.storm.topology.BoltDeclarer;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.TopologyBuilder;
import org.apache.storm.tuple.Fields;

/**
 * A topology as Python described it. Python chooses each batch's task, so every grouping is direct.
 *
 * @param folder where the child finds the rest of the description; null for the jar's resources
 */
record Spec(String name, String python, String folder, List<Component> components) implements Serializable {
    static final String BATCHES = "batches", STATUS = "status", MONITOR = "fanfold.monitor";

    record Component(String name, boolean isSpout, int tasks, List<String> sources) implements Serializable {}

    @SuppressWarnings("unchecked")
    static Map<String, Object> json(Path file) throws IOException {
        return (Map<String, Object>) JSONValue.parse(Files.readString(file));
    }

    @SuppressWarnings("unchecked")
    static Spec of(Map<String, Object> json, String folder) {
        List<Component> components = new ArrayList<>();
        for (Map<String, Object> each : (List<Map<String, Object>>) json.get("components")) {
            components.add(new Component(
                    (String) each.get("name"),
                    (Boolean) each.get("is_spout"),
                    ((Number) each.get("tasks")).intValue(),
                    List.copyOf((List<String>) each.get("sources"))));
        }
        return new Spec((String) json.get("name"), (String) json.get("python"), folder, components);
    }

    static void declareStreams(OutputFieldsDeclarer declarer) {
        declarer.declareStream(BATCHES, true, new Fields("payload"));
        declarer.declareStream(STATUS, new Fields("payload"));
    }

    /** The monitor serves the live page, and gets every task's figures. */
    StormTopology topology(boolean hasMonitor) {
        TopologyBuilder builder = new TopologyBuilder();
        for (Component component : components) {
            if (component.isSpout()) {
                builder.setSpout(component.name(), new PythonSpout(this), component.tasks());
            } else {
                BoltDeclarer bolt = builder.setBolt(component.name(), new PythonBolt(this), component.tasks());
                component.sources().forEach(source -> bolt.directGrouping(source, BATCHES));
            }
        }
        if (hasMonitor) {
            BoltDeclarer bolt = builder.setBolt(MONITOR, new PythonBolt(this), 1);
            components.forEach(component -> bolt.globalGrouping(component.name(), STATUS));
        }
        return builder.createTopology();
    }
}

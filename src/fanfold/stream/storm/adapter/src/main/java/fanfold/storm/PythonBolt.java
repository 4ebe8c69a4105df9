package fanfold.storm;

import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.storm.task.OutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichBolt;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.utils.TupleUtils;

/** Hands each batch to a Python bolt. Its outputs are anchored to their own batch, which it then acks. */
final class PythonBolt extends BaseRichBolt {
    private final Spec spec;
    private transient OutputCollector collector;
    private transient Map<Long, Tuple> held;
    private transient Child child;
    private transient long received;

    PythonBolt(Spec spec) {
        this.spec = spec;
    }

    @Override
    public void prepare(Map<String, Object> config, TopologyContext context, OutputCollector collector) {
        this.collector = collector;
        held = new ConcurrentHashMap<>();
        child = new Child(spec, context, this::handle, this::failAll);
        child.start();
    }

    @Override
    public void execute(Tuple tuple) {
        synchronized (child) {
            if (TupleUtils.isTick(tuple)) {
                held.values().forEach(collector::resetTimeout); // a long kernel is not a lost tuple
            } else {
                held.put(++received, tuple);
                child.send(new Frame(Frame.MESSAGE, received, List.of(new Frame.Part(0, 0, tuple.getBinary(0)))));
            }
        }
    }

    private void handle(Frame frame) {
        synchronized (child) {
            switch (frame.kind()) {
                case Frame.EMIT -> {
                    Tuple anchor = held.get(frame.id());
                    for (Frame.Part part : frame.parts()) {
                        collector.emitDirect(child.taskId(part), Spec.BATCHES, anchor, PythonSpout.values(part.payload()));
                    }
                }
                case Frame.ACK -> collector.ack(held.remove(frame.id()));
                case Frame.STATUS -> collector.emit(Spec.STATUS, PythonSpout.values(frame.payload()));
                default -> collector.reportError(PythonSpout.failure(frame));
            }
        }
    }

    private void failAll() {
        held.values().forEach(collector::fail);
        held.clear();
    }

    @Override
    public void cleanup() {
        child.close();
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        Spec.declareStreams(declarer);
    }
}

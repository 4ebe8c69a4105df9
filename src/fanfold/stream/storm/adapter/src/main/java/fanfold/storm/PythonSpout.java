package fanfold.storm;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.storm.spout.SpoutOutputCollector;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseRichSpout;
import org.apache.storm.tuple.Values;
import org.apache.storm.utils.Utils;

/** Emits what a Python spout reads. Python limits what is in flight, and replays what fails. */
final class PythonSpout extends BaseRichSpout {
    private static final int LAST_EMISSIONS_MILLIS = 500;

    /** One of Python's emissions. Each of its parts is the root of a tree. */
    private static final class Emission {
        final Arrival arrival;
        int unacked;

        Emission(Arrival arrival) {
            this.arrival = arrival;
            unacked = arrival.frame().parts().size();
        }
    }

    /** A frame's id means something only to the process that sent it. */
    private record Arrival(Frame frame, int life) {}

    private final Spec spec;
    private transient SpoutOutputCollector collector;
    private transient BlockingQueue<Arrival> arrivals;
    private transient Child child;
    private transient volatile int life;

    PythonSpout(Spec spec) {
        this.spec = spec;
    }

    @Override
    public void open(Map<String, Object> config, TopologyContext context, SpoutOutputCollector collector) {
        this.collector = collector;
        arrivals = new LinkedBlockingQueue<>();
        child = new Child(spec, context, this::arrive, () -> life++);
        child.start();
    }

    private void arrive(Frame frame) {
        // Nothing is taken while the spout is inactive, and figures would pile up.
        if (frame.kind() == Frame.EMIT || arrivals.size() < 64) {
            arrivals.add(new Arrival(frame, life));
        }
    }

    @Override
    public void nextTuple() {
        for (Arrival arrival = arrivals.poll(); arrival != null; arrival = arrivals.poll()) {
            Frame frame = arrival.frame();
            switch (frame.kind()) {
                case Frame.EMIT -> {
                    Emission emission = new Emission(arrival);
                    for (Frame.Part part : frame.parts()) {
                        collector.emitDirect(child.taskId(part), Spec.BATCHES, values(part.payload()), emission);
                    }
                }
                case Frame.STATUS -> collector.emit(Spec.STATUS, values(frame.payload()));
                default -> collector.reportError(failure(frame));
            }
        }
    }

    @Override
    public void ack(Object id) {
        Emission emission = (Emission) id;
        if (--emission.unacked == 0) {
            answer(emission, Frame.ACK);
        }
    }

    @Override
    public void fail(Object id) {
        Emission emission = (Emission) id;
        if (emission.unacked > 0) {
            emission.unacked = -1;
            answer(emission, Frame.FAIL);
        }
    }

    private void answer(Emission emission, char kind) {
        synchronized (child) {
            if (emission.arrival.life() == life) {
                child.send(Frame.of(kind, emission.arrival.frame().id()));
            }
        }
    }

    /** Storm asks for no more tuples after this, so what has been read is sent now. */
    @Override
    public void deactivate() {
        child.drain();
        Utils.sleep(LAST_EMISSIONS_MILLIS);
        nextTuple();
    }

    @Override
    public void activate() {
        child.resume();
    }

    @Override
    public void close() {
        child.close();
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        Spec.declareStreams(declarer);
    }

    static Values values(byte[] payload) {
        return new Values((Object) payload);
    }

    static RuntimeException failure(Frame frame) {
        RuntimeException error = new RuntimeException(new String(frame.payload(), StandardCharsets.UTF_8));
        error.setStackTrace(new StackTraceElement[0]);
        return error;
    }
}

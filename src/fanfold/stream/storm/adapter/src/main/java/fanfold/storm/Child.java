package fanfold.storm;

import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.function.Consumer;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.utils.Utils;

/** A task's Python process, which is started again whenever it dies. */
final class Child {
    private static final int BUFFER_BYTES = 1 << 16;
    private static final long FIRST_PAUSE_MILLIS = 100, LONGEST_PAUSE_MILLIS = 10_000;
    private static final long HEALTHY_MILLIS = 30_000, CLOSING_MILLIS = 5_000;
    private static final int MOST_DEATHS = 5;

    /** Those of this JVM. */
    private static final Set<Child> ALL = ConcurrentHashMap.newKeySet();
    private static volatile boolean areAllDraining, areAllStopped;

    /** If set, it gets the STATUS and ERROR frames in Storm's stead. */
    static volatile Consumer<Frame> watcher;

    private final String component;
    private final Thread supervisor = daemon(this::supervise);
    private final List<String> command;
    private final List<List<Integer>> taskIds;
    private final Consumer<Frame> onFrame;
    private final Runnable onDeath;
    // Sending never blocks an executor. The spouts bound what can be waiting.
    private volatile BlockingQueue<Frame> outbox = new LinkedBlockingQueue<>();
    private volatile Process process;
    private volatile boolean isDraining, isStopped;

    /** Callbacks come on the child's thread. {@code onDeath} holds its lock: all sent before is lost. */
    Child(Spec spec, TopologyContext context, Consumer<Frame> onFrame, Runnable onDeath) {
        String folder = spec.folder() == null ? context.getCodeDir() : spec.folder();
        String task = Integer.toString(context.getThisTaskIndex());
        component = context.getThisComponentId();
        command = List.of(spec.python(), "-P", "-m", "fanfold.stream.storm.child", folder, component, task);
        taskIds = spec.components().stream()
                .map(each -> context.getComponentTasks(each.name()).stream().sorted().toList())
                .toList();
        this.onFrame = onFrame;
        this.onDeath = onDeath;
    }

    static void drainAll() {
        areAllDraining = true;
        ALL.forEach(Child::drain);
    }

    static void stopAll(boolean completed, long millis) {
        areAllStopped = true;
        long deadline = System.currentTimeMillis() + millis;
        ALL.forEach(child -> child.stop(completed));
        ALL.forEach(child -> child.awaitStop(deadline));
    }

    void start() {
        ALL.add(this);
        supervisor.start();
    }

    int taskId(Frame.Part part) {
        return taskIds.get(part.component()).get(part.task());
    }

    void send(Frame frame) {
        outbox.add(frame);
    }

    void drain() {
        isDraining = true;
        send(Frame.of(Frame.DRAIN, 0));
    }

    /** A spout that has drained reads again only in a new process. */
    void resume() {
        if (isDraining && !areAllDraining) {
            isDraining = false;
            send(Frame.of(Frame.STOP, 0));
        }
    }

    void close() {
        stop(false);
        awaitStop(System.currentTimeMillis() + CLOSING_MILLIS);
        ALL.remove(this);
    }

    private void stop(boolean completed) {
        isStopped = true;
        send(Frame.of(Frame.STOP, completed ? 1 : 0));
    }

    private void awaitStop(long deadline) {
        try {
            supervisor.join(Math.max(deadline - System.currentTimeMillis(), 1));
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
        }
        Process running = process;
        if (running != null) {
            running.descendants().forEach(ProcessHandle::destroyForcibly);
            running.toHandle().destroyForcibly();
            running.onExit().join();
        }
    }

    private void supervise() {
        int deaths = 0;
        while (!isStopped && !areAllStopped) {
            if (isDraining || areAllDraining) {
                drain();
            }
            long began = System.currentTimeMillis();
            String end = runOnce();
            if (isStopped) {
                return;
            }
            synchronized (this) {
                outbox = new LinkedBlockingQueue<>();
                onDeath.run();
            }
            deaths = System.currentTimeMillis() - began > HEALTHY_MILLIS ? 1 : deaths + 1;
            if (deaths >= MOST_DEATHS) {
                handle(Frame.error("the Python process of '%s' has died %d times in a row, last %s"
                        .formatted(component, deaths, end)));
            }
            Utils.sleep(Math.min(FIRST_PAUSE_MILLIS << Math.min(deaths - 1, 16), LONGEST_PAUSE_MILLIS));
        }
    }

    /** Says how it ended. */
    private String runOnce() {
        Process running;
        try {
            process = running = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        } catch (IOException error) {
            handle(Frame.error("cannot start Python, whose path --python gives: " + error.getMessage()));
            return "before it began";
        }
        BlockingQueue<Frame> frames = outbox;
        Thread writer = daemon(() -> write(frames, running));
        writer.start();
        try (var in = new DataInputStream(new BufferedInputStream(running.getInputStream(), BUFFER_BYTES))) {
            while (true) {
                handle(Frame.read(in));
            }
        } catch (IOException ended) {
            // Its output closes only as it exits.
        } finally {
            writer.interrupt();
            running.toHandle().destroyForcibly();
        }
        return "with status " + running.onExit().join().exitValue();
    }

    private void handle(Frame frame) {
        boolean isNews = frame.kind() == Frame.STATUS || frame.kind() == Frame.ERROR;
        (isNews && watcher != null ? watcher : onFrame).accept(frame);
    }

    private static void write(BlockingQueue<Frame> frames, Process process) {
        try (var out = new DataOutputStream(new BufferedOutputStream(process.getOutputStream(), BUFFER_BYTES))) {
            while (true) {
                frames.take().write(out);
                if (frames.isEmpty()) {
                    out.flush();
                }
            }
        } catch (IOException | InterruptedException ended) {
            // The reader sees the same death, and deals with it.
        }
    }

    static Thread daemon(Runnable body) {
        Thread thread = new Thread(body, "fanfold");
        thread.setDaemon(true);
        return thread;
    }
}

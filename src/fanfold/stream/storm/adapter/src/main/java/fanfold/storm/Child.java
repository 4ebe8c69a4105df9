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
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import org.apache.storm.task.TopologyContext;
import org.apache.storm.utils.Utils;

/** A task's Python process, which is started again whenever it dies. */
final class Child {
    private static final int BUFFER_BYTES = 1 << 16;
    private static final long FIRST_PAUSE_MILLIS = 100, LONGEST_PAUSE_MILLIS = 10_000, STOP_MILLIS = 5_000;

    /** Those of this JVM. */
    static final Set<Child> ALL = ConcurrentHashMap.newKeySet();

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
        command = List.of(
                spec.python(), "-P", "-m", "fanfold.stream.storm.child", folder, context.getThisComponentId(), task);
        taskIds = spec.components().stream()
                .map(each -> context.getComponentTasks(each.name()).stream().sorted().toList())
                .toList();
        this.onFrame = onFrame;
        this.onDeath = onDeath;
    }

    void start() {
        ALL.add(this);
        daemon(this::supervise).start();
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
        if (isDraining) {
            isDraining = false;
            send(Frame.of(Frame.STOP, 0));
        }
    }

    void stop(boolean completed) {
        isStopped = true;
        ALL.remove(this);
        send(Frame.of(Frame.STOP, completed ? 1 : 0));
    }

    void awaitStop() {
        try {
            if (process != null && !process.waitFor(STOP_MILLIS, TimeUnit.MILLISECONDS)) {
                process.destroyForcibly();
            }
        } catch (InterruptedException interrupt) {
            Thread.currentThread().interrupt();
        }
    }

    private void supervise() {
        long pause = FIRST_PAUSE_MILLIS;
        while (!isStopped) {
            long began = System.currentTimeMillis();
            runOnce();
            synchronized (this) {
                outbox = new LinkedBlockingQueue<>();
                onDeath.run();
            }
            if (isDraining) {
                drain();
            }
            pause = System.currentTimeMillis() - began > LONGEST_PAUSE_MILLIS
                    ? FIRST_PAUSE_MILLIS : Math.min(2 * pause, LONGEST_PAUSE_MILLIS);
            Utils.sleep(pause);
        }
    }

    private void runOnce() {
        try {
            process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        } catch (IOException error) {
            byte[] cause = ("cannot start Python: " + error.getMessage()).getBytes();
            onFrame.accept(new Frame(Frame.ERROR, 0, List.of(new Frame.Part(0, 0, cause))));
            return;
        }
        Process running = process;
        BlockingQueue<Frame> frames = outbox;
        Thread writer = daemon(() -> write(frames, running));
        writer.start();
        try (var in = new DataInputStream(new BufferedInputStream(running.getInputStream(), BUFFER_BYTES))) {
            while (true) {
                onFrame.accept(Frame.read(in));
            }
        } catch (IOException ended) {
            awaitStop();
        } finally {
            writer.interrupt();
            running.destroyForcibly();
        }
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

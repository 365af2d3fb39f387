import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.management.ManagementFactory;
import java.nio.ByteOrder;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.stream.IntStream;

/** What the subtasks of one job share: its settings, its clock, and their results. Times are in nanoseconds. */
final class Run {
    /** Mirrors Job in the Go package. A cost is what one consumer spends on a record. */
    record Spec(int producers, int size, double rate, int keys, long[] costs, long warmup, long end, long bin,
            long records, Map<String, String> settings, List<String> routes, long slowAt, long slowCost) {
        int stages() {
            return routes == null ? 0 : routes.size() - 1;
        }

        /** A batch job's consumers start when its producers have finished. */
        boolean batch() {
            return records > 0;
        }

        int consumers() {
            return costs.length;
        }

        /** Reading the clock for every record would slow a run that only measures throughput. */
        boolean timed() {
            return rate > 0 || costs[0] > 0;
        }
    }

    /** Mirrors Received in package foreign. */
    record Received(long count, long behind, long[] timeline, long[] latencies) {}

    /** Mirrors Outcome in the Go package. */
    record Outcome(long sent, List<Received> received, long remoteBytes, long localBytes, long compiling,
            long elapsed, long[] checkpoints) {}

    /** A record starts with two words, its producer and number and then its stamp, as in package measure. */
    static final VarHandle WORD = MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.LITTLE_ENDIAN);
    static final int SEQ_BITS = 48;
    /** How many records pass between readings of the clock in a run that is not timed. */
    static final int CLOCK_EVERY = 256;

    /** Flink serialises a job's functions, so they find their run here. */
    static volatile Run current;

    final Spec spec;
    private final CyclicBarrier opened;
    private final AtomicReferenceArray<Received> received;
    private volatile long start;
    private long sent;
    private long compiledAtWarmup;
    private long compiling;
    private long elapsed;

    private Run(Spec spec) {
        this.spec = spec;
        this.opened = new CyclicBarrier(spec.producers() + (spec.batch() ? 0 : spec.consumers()),
                () -> start = System.nanoTime());
        this.received = new AtomicReferenceArray<>(spec.consumers());
    }

    static Run begin(Spec spec) {
        InputBytes.reset();
        current = new Run(spec);
        return current;
    }

    /** Waits until every subtask has been deployed, and returns System.nanoTime at the run's start. */
    long awaitStart() {
        try {
            opened.await(1, TimeUnit.MINUTES);
        } catch (Exception e) {
            throw new IllegalStateException("not every subtask started", e);
        }
        return start;
    }

    /** Is awaitStart for a consumer. */
    long join() {
        return spec.batch() ? start : awaitStart();
    }

    synchronized void warmedUp() {
        compiledAtWarmup = compiled();
    }

    synchronized void producerDone(long count) {
        sent += count;
        compiling = compiled() - compiledAtWarmup;
    }

    synchronized void consumerDone(int index, Received result) {
        received.set(index, result);
        elapsed = System.nanoTime() - start;
        if (spec.batch()) {
            compiling = compiled() - compiledAtWarmup;
        }
    }

    /** Says whether a time on the wall clock lies in the measured time. */
    boolean measures(long millis) {
        long at = System.nanoTime() - start - TimeUnit.MILLISECONDS.toNanos(System.currentTimeMillis() - millis);
        return at >= spec.warmup() && at < spec.end();
    }

    synchronized Outcome outcome(long[] checkpoints) {
        return new Outcome(sent, IntStream.range(0, received.length()).mapToObj(received::get).toList(),
                InputBytes.sum("numBytesInRemote"), InputBytes.sum("numBytesInLocal"), compiling, elapsed, checkpoints);
    }

    private static long compiled() {
        return TimeUnit.MILLISECONDS.toNanos(ManagementFactory.getCompilationMXBean().getTotalCompilationTime());
    }
}

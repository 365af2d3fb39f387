import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.locks.LockSupport;
import org.apache.flink.api.connector.source.Boundedness;
import org.apache.flink.api.connector.source.ReaderOutput;
import org.apache.flink.api.connector.source.Source;
import org.apache.flink.api.connector.source.SourceReader;
import org.apache.flink.api.connector.source.SourceReaderContext;
import org.apache.flink.api.connector.source.SourceSplit;
import org.apache.flink.api.connector.source.SplitEnumerator;
import org.apache.flink.api.connector.source.SplitEnumeratorContext;
import org.apache.flink.core.io.InputStatus;
import org.apache.flink.core.io.SimpleVersionedSerializer;

/** Writes numbered records from one reused array, at a set rate or as fast as Flink takes them. */
final class Producer implements SourceReader<byte[], SourceSplit> {
    private final Run run = Run.current;
    private final boolean timed = run.spec.timed();
    private final double interval = run.spec.rate() > 0 ? 1e9 * run.spec.producers() / run.spec.rate() : 0;
    private final byte[] record = new byte[run.spec.size()];
    private final long firstId;
    private final long limit = run.spec.batch() ? run.spec.records() / run.spec.producers() : Long.MAX_VALUE;
    private long start;
    private long count;
    private boolean warm;

    private Producer(int index) {
        firstId = (long) index << Run.SEQ_BITS;
        new Random(0).nextBytes(record);
    }

    @Override
    public void start() {
        start = run.awaitStart();
    }

    @Override
    public InputStatus pollNext(ReaderOutput<byte[]> output) {
        long stamp = 0;
        if (timed || count % Run.CLOCK_EVERY == 0 || count == limit) {
            stamp = interval > 0 ? awaitDue() : System.nanoTime() - start;
            if (!warm && stamp >= run.spec.warmup()) {
                warm = true;
                run.warmedUp();
            }
            if (stamp >= run.spec.end() || count == limit) {
                run.producerDone(count);
                return InputStatus.END_OF_INPUT;
            }
        }
        Run.WORD.set(record, 0, firstId + count++);
        Run.WORD.set(record, 8, stamp);
        output.collect(record);
        return InputStatus.MORE_AVAILABLE;
    }

    private long awaitDue() {
        long due = (long) (count * interval);
        for (long wait; (wait = due - (System.nanoTime() - start)) > 0; ) {
            LockSupport.parkNanos(wait);
        }
        return due;
    }

    @Override
    public CompletableFuture<Void> isAvailable() {
        return CompletableFuture.completedFuture(null);
    }

    @Override
    public List<SourceSplit> snapshotState(long checkpoint) {
        return List.of();
    }

    @Override
    public void addSplits(List<SourceSplit> splits) {}

    @Override
    public void notifyNoMoreSplits() {}

    @Override
    public void close() {}

    /** A source with no splits and no state. */
    static final class Factory implements Source<byte[], SourceSplit, Void> {
        private static final long serialVersionUID = 1;

        @Override
        public Boundedness getBoundedness() {
            return Run.current.spec.batch() ? Boundedness.BOUNDED : Boundedness.CONTINUOUS_UNBOUNDED;
        }

        @Override
        public SourceReader<byte[], SourceSplit> createReader(SourceReaderContext context) {
            return new Producer(context.getIndexOfSubtask());
        }

        @Override
        public SplitEnumerator<SourceSplit, Void> createEnumerator(SplitEnumeratorContext<SourceSplit> context) {
            return new NoSplits();
        }

        @Override
        public SplitEnumerator<SourceSplit, Void> restoreEnumerator(
                SplitEnumeratorContext<SourceSplit> context, Void state) {
            return new NoSplits();
        }

        @Override
        public SimpleVersionedSerializer<SourceSplit> getSplitSerializer() {
            return new NoState<>();
        }

        @Override
        public SimpleVersionedSerializer<Void> getEnumeratorCheckpointSerializer() {
            return new NoState<>();
        }
    }

    private static final class NoSplits implements SplitEnumerator<SourceSplit, Void> {
        @Override public void start() {}
        @Override public void handleSplitRequest(int subtask, String host) {}
        @Override public void addSplitsBack(List<SourceSplit> splits, int subtask) {}
        @Override public void addReader(int subtask) {}
        @Override public Void snapshotState(long checkpoint) { return null; }
        @Override public void close() {}
    }

    private static final class NoState<T> implements SimpleVersionedSerializer<T> {
        @Override public int getVersion() { return 1; }
        @Override public byte[] serialize(T state) { return new byte[0]; }
        @Override public T deserialize(int version, byte[] bytes) { return null; }
    }
}

import java.util.Arrays;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.LongStream;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;

/** Counts records, checks their order, and spends a set time on each by the rule of measure.Pacer. */
final class Consumer implements SinkWriter<byte[]> {
    private static final long SHORTEST_SLEEP = 1_000_000;
    private static final long LONGEST_LAG = 20_000_000;

    private final Run run = Run.current;
    private final boolean timed = run.spec.timed();
    private final long[] timeline = new long[(int) (run.spec.end() / run.spec.bin())];
    private final long[] lastId = new long[run.spec.producers()];
    private final LongStream.Builder latencies = LongStream.builder();
    private final int index;
    private final long cost;
    private final long start;
    private long count;
    private long behind;
    private long deadline;
    private long lag;

    private Consumer(int index) {
        this.index = index;
        cost = run.spec.costs()[index];
        Arrays.fill(lastId, -1);
        start = run.join();
    }

    @Override
    public void write(byte[] record, Context context) {
        long id = (long) Run.WORD.get(record, 0);
        int producer = (int) (id >>> Run.SEQ_BITS);
        if (id <= lastId[producer] && run.spec.stages() == 0) {
            behind++;
        }
        lastId[producer] = id;
        count++;
        long stamp = (long) Run.WORD.get(record, 8);
        if (timed) {
            long now = now();
            note(now, 1);
            time(stamp, now);
            // After the end, records are only counted, so that the job drains at once.
            if (cost > 0 && now < run.spec.end()) {
                spend(now, cost);
            }
            return;
        }
        if (run.spec.slowCost() > 0) {
            slowDown();
            return;
        }
        if (stamp != 0) {
            time(stamp, now());
        }
        if (count % Run.CLOCK_EVERY == 0) {
            note(now(), Run.CLOCK_EVERY);
        }
    }

    private void slowDown() {
        long now = now();
        note(now, 1);
        if (now >= run.spec.slowAt() && now < run.spec.end()) {
            spend(now, run.spec.slowCost());
        }
    }

    /** Records that come after the end count too, since they are the slowest. */
    private void time(long stamp, long now) {
        if (now >= run.spec.warmup()) {
            latencies.add(now - stamp);
        }
    }

    private long now() {
        return System.nanoTime() - start;
    }

    private void note(long now, int records) {
        long bin = now / run.spec.bin();
        if (bin < timeline.length) {
            timeline[(int) bin] += records;
        }
    }

    private void spend(long now, long cost) {
        deadline = Math.max(deadline, now - lag) + cost;
        lag = Math.max(now - deadline, 0);
        if (deadline - now >= SHORTEST_SLEEP) {
            LockSupport.parkNanos(deadline - now);
            lag = Math.min(Math.max(now() - deadline, 0), LONGEST_LAG);
        }
    }

    @Override
    public void flush(boolean endOfInput) {
        if (endOfInput) {
            run.consumerDone(index, new Run.Received(count, behind, timeline, latencies.build().toArray()));
        }
    }

    @Override
    public void close() {}

    static final class Factory implements Sink<byte[]> {
        private static final long serialVersionUID = 1;

        @Override
        public SinkWriter<byte[]> createWriter(WriterInitContext context) {
            return new Consumer(context.getTaskInfo().getIndexOfThisSubtask());
        }
    }
}

import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.flink.metrics.Counter;
import org.apache.flink.metrics.Metric;
import org.apache.flink.metrics.MetricConfig;
import org.apache.flink.metrics.MetricGroup;
import org.apache.flink.metrics.reporter.MetricReporter;
import org.apache.flink.metrics.reporter.MetricReporterFactory;

/** Collects Flink's own count of the bytes that its tasks read from remote and from local channels. */
public final class InputBytes implements MetricReporter, MetricReporterFactory {
    private static final Map<Counter, String> COUNTERS = new ConcurrentHashMap<>();

    static void reset() {
        COUNTERS.clear();
    }

    static long sum(String name) {
        return COUNTERS.entrySet().stream()
                .filter(e -> e.getValue().equals(name))
                .mapToLong(e -> e.getKey().getCount())
                .sum();
    }

    @Override
    public void notifyOfAddedMetric(Metric metric, String name, MetricGroup group) {
        // Each counter is registered twice: for the task, and under Shuffle.Netty.Input.
        if (metric instanceof Counter counter && group.getMetricIdentifier(name).contains("Netty")) {
            COUNTERS.put(counter, name);
        }
    }

    /** Keeps the counter, which is read after its job has ended. */
    @Override
    public void notifyOfRemovedMetric(Metric metric, String name, MetricGroup group) {}

    @Override
    public MetricReporter createMetricReporter(Properties properties) {
        return this;
    }

    @Override
    public void open(MetricConfig config) {}

    @Override
    public void close() {}
}

import java.util.List;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.runtime.checkpoint.AbstractCheckpointStats;
import org.apache.flink.runtime.executiongraph.AccessExecutionGraph;
import org.apache.flink.streaming.api.datastream.DataStream;

/** Several exchanges in a row, with checkpoints. Every subtask has a TaskManager of its own. */
final class Pipeline {
    private Pipeline() {}

    /** Passes the records through the stages, and returns them as routed to the consumers. */
    static DataStream<byte[]> through(Run.Spec spec, DataStream<byte[]> records) {
        List<String> routes = spec.routes();
        for (int i = 0; i < spec.stages(); i++) {
            records = route(spec, routes.get(i), records)
                    .map(record -> record, PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO)
                    .setParallelism(spec.producers()).slotSharingGroup("stage " + i);
        }
        return route(spec, routes.get(spec.stages()), records);
    }

    private static DataStream<byte[]> route(Run.Spec spec, String route, DataStream<byte[]> records) {
        return route.equals("key") ? records.keyBy(new Key(spec.keys()), Types.INT) : records.rebalance();
    }

    /** Returns the nanoseconds that each checkpoint took which was begun in the measured time. */
    static long[] checkpoints(Run run, AccessExecutionGraph job) {
        return job.getCheckpointStatsSnapshot().getHistory().getCheckpoints().stream()
                .filter(c -> c.getStatus().isCompleted() && run.measures(c.getTriggerTimestamp()))
                .mapToLong(AbstractCheckpointStats::getEndToEndDuration)
                .map(millis -> millis * 1_000_000)
                .toArray();
    }
}

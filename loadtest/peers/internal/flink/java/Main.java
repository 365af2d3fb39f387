import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.PrimitiveArrayTypeInfo;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.ExceptionUtils;

/**
 * Runs one Flink job for each line of JSON on standard input, and answers each with a line. The JVM
 * outlives the jobs so that its compiled code does, and ends when its input closes.
 *
 * <p>Under rebalance every subtask has a TaskManager of its own, so every channel is a remote one,
 * through Netty. Under keyBy a producer and a consumer share each slot of two TaskManagers.
 */
public final class Main {
    private static final String LOOPBACK = "127.0.0.1";
    /** A batch job's consumers take turns in the slots. */
    private static final int BATCH_SLOTS = 4;
    private static final ObjectMapper JSON = new ObjectMapper();

    record Request(String kind, Run.Spec body) {}

    record Reply(String kind, Object body) {}

    private record Shape(int taskManagers, int slots, Map<String, String> settings) {}

    /** Starting a cluster keeps the compiler busy for seconds, so each is kept for the next job of its shape. */
    private final Map<Shape, MiniCluster> clusters = new HashMap<>();

    public static void main(String[] args) throws IOException {
        PrintStream replies = System.out;
        System.setOut(System.err);
        Main main = new Main();
        // Jobs run on another thread, so that the end of input is noticed during one.
        ExecutorService jobs = Executors.newSingleThreadExecutor();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        requests.lines().forEach(line -> jobs.execute(() -> replies.println(main.answer(line))));
        System.exit(0);
    }

    private String answer(String line) {
        Reply reply;
        try {
            reply = new Reply("outcome", run(JSON.readValue(line, Request.class).body()));
        } catch (Throwable t) {
            reply = new Reply("error", ExceptionUtils.stringifyException(t));
        }
        return JSON.valueToTree(reply).toString();
    }

    private Run.Outcome run(Run.Spec spec) throws Exception {
        Configuration conf = configuration(spec.settings());
        boolean keyed = spec.keys() > 0 && spec.stages() == 0;
        Shape shape = spec.batch()
                ? new Shape(2, BATCH_SLOTS, spec.settings())
                : keyed
                ? new Shape(2, Math.max(spec.producers(), spec.consumers()) / 2, spec.settings())
                : new Shape(spec.producers() * (1 + spec.stages()) + spec.consumers(), 1, spec.settings());
        MiniCluster cluster = cluster(shape, conf);

        Run run = Run.begin(spec);
        StreamExecutionEnvironment env = new StreamExecutionEnvironment(conf);
        DataStream<byte[]> records = env.fromSource(new Producer.Factory(), WatermarkStrategy.noWatermarks(), "producer",
                        PrimitiveArrayTypeInfo.BYTE_PRIMITIVE_ARRAY_TYPE_INFO)
                .setParallelism(spec.producers()).slotSharingGroup("producers");
        (spec.stages() > 0 ? Pipeline.through(spec, records)
                : keyed ? records.keyBy(new Key(spec.keys()), Types.INT) : records.rebalance())
                .sinkTo(new Consumer.Factory())
                .setParallelism(spec.consumers()).slotSharingGroup(keyed ? "producers" : "consumers");
        JobGraph job = env.getStreamGraph().getJobGraph();

        cluster.submitJob(job).get();
        cluster.requestJobResult(job.getJobID()).get().toJobExecutionResult(Main.class.getClassLoader());
        return run.outcome(spec.stages() > 0 ? Pipeline.checkpoints(run, cluster.getExecutionGraph(job.getJobID()).get()) : null);
    }

    private MiniCluster cluster(Shape shape, Configuration conf) throws Exception {
        if (clusters.containsKey(shape)) {
            return clusters.get(shape);
        }
        MiniCluster cluster = new MiniCluster(new MiniClusterConfiguration.Builder()
                .setConfiguration(conf)
                .setCommonBindAddress(LOOPBACK)
                .setNumTaskManagers(shape.taskManagers())
                .setNumSlotsPerTaskManager(shape.slots())
                .build());
        cluster.start();
        clusters.put(shape, cluster);
        return cluster;
    }

    private static Configuration configuration(Map<String, String> settings) {
        Configuration conf = Configuration.fromMap(settings);
        for (String key : new String[] {"jobmanager.rpc.address", "jobmanager.bind-host", "taskmanager.host",
                "taskmanager.bind-host", "rest.address", "rest.bind-address"}) {
            conf.setString(key, LOOPBACK);
        }
        conf.setString("execution.checkpointing.dir", Path.of(System.getProperty("java.io.tmpdir")).toUri().toString());
        conf.setString("rest.bind-port", "0");
        conf.setString("jobmanager.rpc.port", "0");
        conf.setString("restart-strategy.type", "none");
        conf.setString("metrics.reporter.bytes.factory.class", InputBytes.class.getName());
        return conf;
    }
}

package io.lakecache.hadoop;

import io.lakecache.core.Figure;
import io.lakecache.core.ReadContext;
import org.apache.spark.SparkContext;
import org.apache.spark.SparkContext$;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import scala.Option;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.io.UncheckedIOException;
import java.util.Base64;
import java.util.Map;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;

import static java.util.Collections.synchronizedMap;

/**
 * Gives each task's reads their query's ID, and shows their figures as accumulators on the stage's page.
 *
 * <p>Only the driver can make an accumulator, and one joins a task by being deserialized in it. So the driver makes
 * them when it first looks at a file, and they travel in a local property of the thread that plans the job. An
 * executor keeps the last that it saw, for jobs from other threads.
 */
final class SparkJobs
        extends Jobs
{
    private static final String COUNTERS = "lakecache.counters";

    // These outlast any one file system. Spark itself holds accumulators only weakly.
    private static final Map<SparkContext, Counters> DRIVERS = synchronizedMap(new WeakHashMap<>());
    private static final Map<SparkEnv, String> LAST_SEEN = synchronizedMap(new WeakHashMap<>());
    private static final Map<TaskContext, ReadContext> TASKS = new ConcurrentHashMap<>();

    @Override
    ReadContext readContext()
    {
        TaskContext task = TaskContext.get();
        if (task == null || task.isCompleted()) {
            return super.readContext();
        }
        ReadContext fresh = ReadContext.ofQuery(queryId(task));
        ReadContext earlier = TASKS.putIfAbsent(task, fresh);
        if (earlier != null) {
            return earlier;
        }
        StageCounter[] counters = joinCounters(task);
        task.addTaskCompletionListener((TaskCompletionListener) finished -> {
            TASKS.remove(task);
            for (StageCounter counter : counters) {
                counter.count(task.stageId(), fresh.figures());
            }
        });
        return fresh;
    }

    @Override
    String workerHost()
    {
        SparkEnv spark = SparkEnv.get();
        if (spark == null || spark.blockManager().blockManagerId() == null) {
            return "";
        }
        boolean runsTasks = !spark.executorId().equals("driver") || spark.conf().get("spark.master", "").startsWith("local");
        return runsTasks ? spark.blockManager().blockManagerId().host() : "";
    }

    @Override
    void planning()
    {
        // A context that is still being made has no environment yet, or isn't active.
        SparkEnv spark = SparkEnv.get();
        if (TaskContext.get() != null || spark == null || !spark.executorId().equals("driver")) {
            return;
        }
        Option<SparkContext> active = SparkContext$.MODULE$.getActive();
        if (active.isDefined()) {
            active.get().setLocalProperty(COUNTERS, DRIVERS.computeIfAbsent(active.get(), Counters::new).serialized);
        }
    }

    private static String queryId(TaskContext task)
    {
        String execution = task.getLocalProperty("spark.sql.execution.id");
        return SparkEnv.get().conf().get("spark.app.id", "spark") + (execution == null ? "-stage-" + task.stageId() : "-sql-" + execution);
    }

    private static StageCounter[] joinCounters(TaskContext task)
    {
        String offered = task.getLocalProperty(COUNTERS);
        String serialized = LAST_SEEN.compute(SparkEnv.get(), (spark, last) -> offered == null ? last : offered);
        if (serialized == null) {
            return new StageCounter[0];
        }
        try (ObjectInputStream in = new ObjectInputStream(new ByteArrayInputStream(Base64.getDecoder().decode(serialized)))) {
            return (StageCounter[]) in.readObject();
        }
        catch (IOException | ClassNotFoundException e) {
            throw new IllegalStateException("The driver and this executor have different versions of lakecache-hadoop.jar", e);
        }
    }

    private static final class Counters
    {
        final StageCounter[] all = new StageCounter[Figure.values().length];
        final String serialized;

        Counters(SparkContext driver)
        {
            for (Figure figure : Figure.values()) {
                all[figure.ordinal()] = new StageCounter(figure);
                driver.register(all[figure.ordinal()], figure.metricName() + (figure.unit() == Figure.Unit.NANOSECONDS ? "Nanos" : ""));
            }
            ByteArrayOutputStream bytes = new ByteArrayOutputStream();
            try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
                out.writeObject(all);
            }
            catch (IOException e) {
                throw new UncheckedIOException(e);
            }
            serialized = Base64.getEncoder().encodeToString(bytes.toByteArray());
        }
    }
}

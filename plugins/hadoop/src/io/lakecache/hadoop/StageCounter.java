package io.lakecache.hadoop;

import io.lakecache.core.Figure;
import io.lakecache.core.Figures;
import org.apache.spark.util.AccumulatorV2;

import java.util.TreeMap;

/**
 * An accumulator that starts from zero in each stage. For a stage, Spark shows the driver's value just after it has
 * merged one of that stage's tasks, so a plain one would show the sum of every query so far.
 */
final class StageCounter
        extends AccumulatorV2<Long, Long>
{
    private static final long serialVersionUID = 1;
    private static final int MAX_STAGES = 10_000;

    private final Figure figure;
    private int stage;
    private long value;
    private transient TreeMap<Integer, Long> totalsByStage; // only on the driver

    StageCounter(Figure figure)
    {
        this.figure = figure;
    }

    void count(int stageId, Figures figures)
    {
        stage = stageId;
        add(figures.get(figure));
    }

    @Override
    public void add(Long amount)
    {
        value += amount;
    }

    @Override
    public void merge(AccumulatorV2<Long, Long> other)
    {
        if (totalsByStage == null) {
            totalsByStage = new TreeMap<>();
        }
        stage = ((StageCounter) other).stage;
        value = totalsByStage.merge(stage, other.value(), Long::sum);
        if (totalsByStage.size() > MAX_STAGES) {
            totalsByStage.pollFirstEntry();
        }
    }

    @Override
    public Long value()
    {
        return value;
    }

    @Override
    public boolean isZero()
    {
        return value == 0;
    }

    @Override
    public AccumulatorV2<Long, Long> copy()
    {
        StageCounter copy = new StageCounter(figure);
        copy.stage = stage;
        copy.value = value;
        return copy;
    }

    @Override
    public void reset()
    {
        value = 0;
    }
}

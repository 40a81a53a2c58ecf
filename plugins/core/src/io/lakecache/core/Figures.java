package io.lakecache.core;

import java.util.concurrent.atomic.AtomicLongArray;
import java.util.function.ObjLongConsumer;

/**
 * The counts of one split or task. It is safe for concurrent use.
 */
public final class Figures
{
    private static final Figure[] ALL = Figure.values();

    private final AtomicLongArray counts = new AtomicLongArray(ALL.length);

    void add(Figure figure, long amount)
    {
        counts.addAndGet(figure.ordinal(), amount);
    }

    public long get(Figure figure)
    {
        return counts.get(figure.ordinal());
    }

    /**
     * Reports the figures that are not zero.
     */
    public void forEach(ObjLongConsumer<Figure> action)
    {
        for (Figure figure : ALL) {
            long count = get(figure);
            if (count != 0) {
                action.accept(figure, count);
            }
        }
    }
}

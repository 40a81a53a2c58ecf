package io.lakecache.presto;

import com.facebook.presto.common.RuntimeStats;
import com.facebook.presto.common.RuntimeUnit;
import com.facebook.presto.spi.ConnectorPageSource;
import com.facebook.presto.spi.ConnectorSession;
import com.facebook.presto.spi.ConnectorSplit;
import com.facebook.presto.spi.ConnectorTableLayoutHandle;
import com.facebook.presto.spi.RecordPageSource;
import com.facebook.presto.spi.SchemaTableName;
import com.facebook.presto.spi.connector.ConnectorPageSourceProvider;
import io.lakecache.core.Cache;
import io.lakecache.core.Figure;
import io.lakecache.core.Figures;
import io.lakecache.core.Forwarder;
import io.lakecache.core.ReadContext;

import static java.util.Objects.requireNonNull;

/**
 * The worker's side: it gives the stock page source its own split back, files that come from the cache, and the
 * cache's figures among its runtime stats.
 */
final class PageSources
{
    private final Cache cache;
    private final TableFormat format;
    private final String worker;

    PageSources(Cache cache, TableFormat format, String worker)
    {
        this.cache = requireNonNull(cache, "cache is null");
        this.format = requireNonNull(format, "format is null");
        this.worker = requireNonNull(worker, "worker is null");
    }

    ConnectorPageSourceProvider wrap(ConnectorPageSourceProvider stock)
    {
        return Forwarder.of(ConnectorPageSourceProvider.class, stock)
                .intercept("createPageSource", this::createPageSource)
                .build();
    }

    private Object createPageSource(Forwarder.Call call)
            throws Throwable
    {
        ConnectorSplit given = call.get(ConnectorSplit.class);
        ConnectorSplit split = PlacedSplit.unwrap(given);
        call.set(ConnectorSplit.class, split);

        SchemaTableName table = format.table(split, call.get(ConnectorTableLayoutHandle.class));
        ReadContext context = ReadContext.ofSplit(
                call.get(ConnectorSession.class).getQueryId(),
                table.getSchemaName(),
                table.getTableName(),
                format.partition(split),
                given instanceof PlacedSplit && ((PlacedSplit) given).isCacheHere() && ((PlacedSplit) given).getWorker().equals(worker));
        ConnectorPageSource stock = (ConnectorPageSource) new SplitFiles(cache, context).during(call);
        // Record readers go round Presto's hook for caches, and the engine has a faster way for this very class.
        if (stock instanceof RecordPageSource) {
            return stock;
        }
        // The engine adds figures of its own to the object that it gets, so that must be the same each time.
        RuntimeStats fallback = new RuntimeStats();
        return Forwarder.of(ConnectorPageSource.class, stock)
                .transform("getRuntimeStats", RuntimeStats.class, stats -> withFigures(stats == null ? fallback : stats, context.figures()))
                .build();
    }

    private static RuntimeStats withFigures(RuntimeStats stats, Figures figures)
    {
        figures.forEach((figure, count) -> {
            long reported = stats.getMetric(figure.metricName()) == null ? 0 : stats.getMetric(figure.metricName()).getSum();
            stats.addMetricValueIgnoreZero(figure.metricName(), unitOf(figure), count - reported);
        });
        return stats;
    }

    private static RuntimeUnit unitOf(Figure figure)
    {
        switch (figure.unit()) {
            case BYTES:
                return RuntimeUnit.BYTE;
            case NANOSECONDS:
                return RuntimeUnit.NANO;
            default:
                return RuntimeUnit.NONE;
        }
    }
}

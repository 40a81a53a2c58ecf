package io.lakecache.trino;

import io.airlift.units.Duration;
import io.lakecache.core.Cache;
import io.lakecache.core.Figure;
import io.lakecache.core.Figures;
import io.lakecache.core.Forwarder;
import io.lakecache.core.ReadContext;
import io.trino.plugin.base.metrics.DurationTiming;
import io.trino.plugin.base.metrics.LongCount;
import io.trino.spi.connector.ConnectorPageSource;
import io.trino.spi.connector.ConnectorPageSourceProvider;
import io.trino.spi.connector.ConnectorSession;
import io.trino.spi.connector.ConnectorSplit;
import io.trino.spi.connector.ConnectorTableHandle;
import io.trino.spi.connector.SchemaTableName;
import io.trino.spi.metrics.Metric;
import io.trino.spi.metrics.Metrics;

import java.util.HashMap;
import java.util.Map;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

/**
 * The worker's side: it gives the stock page source its own split back, files that come from the cache, and the
 * cache's figures among its metrics.
 */
final class PageSources
{
    private final Cache cache;
    private final TableFormat.Accessors accessors;
    private final String worker;

    PageSources(Cache cache, TableFormat.Accessors accessors, String worker)
    {
        this.cache = requireNonNull(cache, "cache is null");
        this.accessors = requireNonNull(accessors, "accessors is null");
        this.worker = requireNonNull(worker, "worker is null");
    }

    /**
     * @throws LinkageError if this Trino lacks them
     */
    static void checkMetricClasses()
    {
        for (Figure figure : Figure.values()) {
            toMetric(figure, 0);
        }
    }

    ConnectorPageSourceProvider wrap(ConnectorPageSourceProvider stock)
    {
        return Forwarder.of(ConnectorPageSourceProvider.class, stock)
                .intercept("createPageSource", this::createPageSource)
                .build();
    }

    /**
     * Wraps the {@code ConnectorPageSourceProviderFactory} of later releases.
     */
    <T> T wrapFactory(Class<T> type, Object stock)
    {
        return Forwarder.of(type, type.cast(stock))
                .transform("createPageSourceProvider", ConnectorPageSourceProvider.class, this::wrap)
                .build();
    }

    private Object createPageSource(Forwarder.Call call)
            throws Throwable
    {
        ConnectorSplit given = call.get(ConnectorSplit.class);
        ConnectorSplit split = PlacedSplit.unwrap(given);
        call.set(ConnectorSplit.class, split);
        if (!accessors.isDataSplit(split)) {
            return call.proceed();
        }

        SchemaTableName table = accessors.tableName().apply(call.get(ConnectorTableHandle.class));
        ReadContext context = ReadContext.ofSplit(
                call.get(ConnectorSession.class).getQueryId(),
                table.getSchemaName(),
                table.getTableName(),
                accessors.partition().apply(split),
                given instanceof PlacedSplit placed && placed.isCacheHere() && placed.getWorker().equals(worker));
        SplitFiles files = new SplitFiles(cache, context, accessors.path().apply(split), accessors.listedVersion().apply(split));
        return Forwarder.of(ConnectorPageSource.class, (ConnectorPageSource) files.during(call))
                .transform("getMetrics", Metrics.class, metrics -> withFigures(metrics, context.figures()))
                .build();
    }

    private static Metrics withFigures(Metrics stock, Figures figures)
    {
        Map<String, Metric<?>> metrics = new HashMap<>(stock.getMetrics());
        figures.forEach((figure, count) -> metrics.put(figure.metricName(), toMetric(figure, count)));
        return new Metrics(metrics);
    }

    private static Metric<?> toMetric(Figure figure, long count)
    {
        return figure.unit() == Figure.Unit.NANOSECONDS ? new DurationTiming(new Duration(count, NANOSECONDS)) : new LongCount(count);
    }
}

package io.lakecache.presto;

import com.facebook.presto.spi.ConnectorSplit;
import com.facebook.presto.spi.ConnectorSplitSource;
import com.facebook.presto.spi.ConnectorSplitSource.ConnectorSplitBatch;
import com.facebook.presto.spi.connector.ConnectorNodePartitioningProvider;
import com.facebook.presto.spi.connector.ConnectorSplitManager;
import io.lakecache.core.Forwarder;
import io.lakecache.core.Placer;
import io.lakecache.core.Section;

import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.ToIntFunction;

import static com.facebook.presto.spi.schedule.NodeSelectionStrategy.HARD_AFFINITY;
import static java.util.Objects.requireNonNull;

/**
 * The coordinator's side: it turns each batch of a table's splits into {@link PlacedSplit}s.
 */
final class SplitPlacement
        implements Placer.Splits<ConnectorSplit>
{
    private final Placer placer;
    private final TableFormat format;

    SplitPlacement(Placer placer, TableFormat format)
    {
        this.placer = requireNonNull(placer, "placer is null");
        this.format = requireNonNull(format, "format is null");
    }

    ConnectorSplitManager wrap(ConnectorSplitManager stock)
    {
        return Forwarder.of(ConnectorSplitManager.class, stock)
                .transform("getSplits", ConnectorSplitSource.class, this::wrap)
                .build();
    }

    @SuppressWarnings("unchecked")
    static ConnectorNodePartitioningProvider unwrapForBuckets(ConnectorNodePartitioningProvider stock)
    {
        return Forwarder.of(ConnectorNodePartitioningProvider.class, stock)
                .intercept("getSplitBucketFunction", call -> {
                    ToIntFunction<ConnectorSplit> bucketOf = (ToIntFunction<ConnectorSplit>) call.proceed();
                    return (ToIntFunction<ConnectorSplit>) split -> bucketOf.applyAsInt(PlacedSplit.unwrap(split));
                })
                .build();
    }

    @Override
    public Optional<Section> sectionOf(ConnectorSplit split)
    {
        return split.getNodeSelectionStrategy() == HARD_AFFINITY ? Optional.empty() : Optional.of(format.section(split));
    }

    @Override
    public ConnectorSplit placeOn(ConnectorSplit split, String worker, boolean cacheHere)
    {
        return new PlacedSplit(split, worker, cacheHere);
    }

    private ConnectorSplitSource wrap(ConnectorSplitSource stock)
    {
        Placer.Scan<ConnectorSplit> scan = placer.newScan(this);
        return Forwarder.of(ConnectorSplitSource.class, stock)
                .intercept("getNextBatch", call -> ((CompletableFuture<?>) call.proceed()).thenCompose(batch -> place(scan, (ConnectorSplitBatch) batch)))
                .build();
    }

    private static CompletableFuture<ConnectorSplitBatch> place(Placer.Scan<ConnectorSplit> scan, ConnectorSplitBatch batch)
    {
        return scan.place(batch.getSplits(), batch.isNoMoreSplits()).thenApply(splits -> new ConnectorSplitBatch(splits, batch.isNoMoreSplits()));
    }
}

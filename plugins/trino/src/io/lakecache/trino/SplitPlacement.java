package io.lakecache.trino;

import io.lakecache.core.Forwarder;
import io.lakecache.core.Placer;
import io.lakecache.core.Section;
import io.trino.spi.connector.ConnectorNodePartitioningProvider;
import io.trino.spi.connector.ConnectorSplit;
import io.trino.spi.connector.ConnectorSplitManager;
import io.trino.spi.connector.ConnectorSplitSource;
import io.trino.spi.connector.ConnectorSplitSource.ConnectorSplitBatch;
import io.trino.spi.connector.ConnectorTableHandle;

import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.function.ToIntFunction;

import static java.util.Objects.requireNonNull;

/**
 * The coordinator's side: it turns each batch of a table's splits into {@link PlacedSplit}s.
 */
final class SplitPlacement
        implements Placer.Splits<ConnectorSplit>
{
    private final Placer placer;
    private final TableFormat.Accessors accessors;

    SplitPlacement(Placer placer, TableFormat.Accessors accessors)
    {
        this.placer = requireNonNull(placer, "placer is null");
        this.accessors = requireNonNull(accessors, "accessors is null");
    }

    ConnectorSplitManager wrap(ConnectorSplitManager stock)
    {
        // A table function's splits go to its own processor, which couldn't unwrap them.
        return Forwarder.of(ConnectorSplitManager.class, stock)
                .intercept("getSplits", call -> call.has(ConnectorTableHandle.class) ? wrap((ConnectorSplitSource) call.proceed()) : call.proceed())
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
        if (!accessors.isDataSplit(split) || !split.isRemotelyAccessible()) {
            return Optional.empty();
        }
        return Optional.of(new Section(accessors.path().apply(split), accessors.start().apply(split)));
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
                .intercept("getNextBatch", call -> ((CompletableFuture<?>) call.proceed()).thenCompose(batch -> place(scan, stock, batch)))
                .build();
    }

    private static CompletableFuture<?> place(Placer.Scan<ConnectorSplit> scan, ConnectorSplitSource source, Object batch)
    {
        if (batch instanceof List<?> splits) { // as in later releases
            return scan.place(splits.stream().map(ConnectorSplit.class::cast).toList(), source.isFinished());
        }
        boolean last = ((ConnectorSplitBatch) batch).isNoMoreSplits();
        return scan.place(((ConnectorSplitBatch) batch).getSplits(), last).thenApply(splits -> new ConnectorSplitBatch(splits, last));
    }
}

package io.lakecache.trino;

import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonProperty;
import io.trino.spi.HostAddress;
import io.trino.spi.SplitWeight;
import io.trino.spi.connector.ConnectorSplit;

import java.util.List;

import static io.airlift.slice.SizeOf.estimatedSizeOf;
import static io.airlift.slice.SizeOf.instanceSize;
import static java.util.Objects.requireNonNull;

/**
 * A stock split, and the worker that it should run on.
 */
public final class PlacedSplit
        implements ConnectorSplit
{
    private static final int INSTANCE_SIZE = instanceSize(PlacedSplit.class);

    private final ConnectorSplit split;
    private final String worker;
    private final boolean cacheHere;

    @JsonCreator
    public PlacedSplit(
            @JsonProperty("split") ConnectorSplit split,
            @JsonProperty("worker") String worker,
            @JsonProperty("cacheHere") boolean cacheHere)
    {
        this.split = requireNonNull(split, "split is null");
        this.worker = requireNonNull(worker, "worker is null");
        this.cacheHere = cacheHere;
    }

    static ConnectorSplit unwrap(ConnectorSplit split)
    {
        return split instanceof PlacedSplit placed ? placed.split : split;
    }

    @JsonProperty
    public ConnectorSplit getSplit()
    {
        return split;
    }

    @JsonProperty
    public String getWorker()
    {
        return worker;
    }

    @JsonProperty
    public boolean isCacheHere()
    {
        return cacheHere;
    }

    @Override
    public boolean isRemotelyAccessible()
    {
        return true;
    }

    // Only one, since the scheduler takes several as equally good
    @Override
    public List<HostAddress> getAddresses()
    {
        return List.of(HostAddress.fromString(worker));
    }

    @Override
    public Object getInfo()
    {
        return split.getInfo();
    }

    @Override
    public SplitWeight getSplitWeight()
    {
        return split.getSplitWeight();
    }

    @Override
    public long getRetainedSizeInBytes()
    {
        return INSTANCE_SIZE + split.getRetainedSizeInBytes() + estimatedSizeOf(worker);
    }

    @Override
    public String toString()
    {
        return split + " on " + worker;
    }
}

package io.lakecache.presto;

import com.facebook.presto.spi.ConnectorSplit;
import com.facebook.presto.spi.HostAddress;
import com.facebook.presto.spi.NodeProvider;
import com.facebook.presto.spi.SplitWeight;
import com.facebook.presto.spi.schedule.NodeSelectionStrategy;
import com.fasterxml.jackson.annotation.JsonCreator;
import com.fasterxml.jackson.annotation.JsonProperty;

import java.util.List;
import java.util.Map;
import java.util.OptionalLong;

import static com.facebook.presto.spi.schedule.NodeSelectionStrategy.SOFT_AFFINITY;
import static java.util.Collections.singletonList;
import static java.util.Objects.requireNonNull;

/**
 * A stock split, and the worker that it should run on.
 */
public final class PlacedSplit
        implements ConnectorSplit
{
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
        return split instanceof PlacedSplit ? ((PlacedSplit) split).split : split;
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
    public NodeSelectionStrategy getNodeSelectionStrategy()
    {
        return SOFT_AFFINITY;
    }

    @Override
    public List<HostAddress> getPreferredNodes(NodeProvider nodeProvider)
    {
        return singletonList(HostAddress.fromString(worker));
    }

    @Deprecated
    @Override
    public Object getInfo()
    {
        return split.getInfo();
    }

    @Override
    public Map<String, String> getInfoMap()
    {
        return split.getInfoMap();
    }

    @Override
    public Object getSplitIdentifier()
    {
        return split.getSplitIdentifier();
    }

    @Override
    public OptionalLong getSplitSizeInBytes()
    {
        return split.getSplitSizeInBytes();
    }

    @Override
    public SplitWeight getSplitWeight()
    {
        return split.getSplitWeight();
    }

    @Override
    public String toString()
    {
        return split + " on " + worker;
    }
}

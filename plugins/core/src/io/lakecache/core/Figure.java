package io.lakecache.core;

/**
 * What is counted of a split's reads, under the name that the engine shows.
 */
public enum Figure
{
    /** Hits on the node that was called. */
    HIT_BYTES("hitBytes", Unit.BYTES),
    /** Hits on another node. */
    PEER_BYTES("peerBytes", Unit.BYTES),
    /** Bytes that no node held. */
    MISS_BYTES("missBytes", Unit.BYTES),
    /** What the nodes read from the origin for the misses. */
    FETCHED_BYTES("fetchedBytes", Unit.BYTES),
    /** The time that the nodes took. */
    READ_TIME("readTime", Unit.NANOSECONDS),
    /** The part of it in which they waited for the origin. */
    ORIGIN_TIME("originTime", Unit.NANOSECONDS),
    /** Bytes of an answer that broke off before its counts, or came from a node too old to send any. */
    UNCOUNTED_BYTES("uncountedBytes", Unit.BYTES),
    /** Bytes of mounted files that the engine read from the origin itself. */
    DIRECT_BYTES("directBytes", Unit.BYTES),
    REQUESTS("requests", Unit.COUNT),
    /** Requests that a node refused or didn't finish. */
    FAILED_REQUESTS("failedRequests", Unit.COUNT);

    public enum Unit
    {
        BYTES, NANOSECONDS, COUNT
    }

    private final String metricName;
    private final Unit unit;

    Figure(String name, Unit unit)
    {
        this.metricName = "lakecache." + name;
        this.unit = unit;
    }

    public String metricName()
    {
        return metricName;
    }

    public Unit unit()
    {
        return unit;
    }
}

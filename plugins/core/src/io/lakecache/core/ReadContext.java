package io.lakecache.core;

import java.util.Arrays;

import static io.lakecache.core.Text.optionalHeader;
import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.joining;

/**
 * Whose reads these are, and where their counts go. There is one for each split or task.
 */
public final class ReadContext
{
    private static final int MAX_QUERY_ID_BYTES = 256;
    private static final int MAX_SCOPE_BYTES = 1024;

    private final String queryId;
    private final String scopeInMount;
    private final boolean cacheHere;
    private final Figures figures = new Figures();

    private ReadContext(String queryId, String scopeInMount, boolean cacheHere)
    {
        this.queryId = requireNonNull(queryId, "queryId is null");
        this.scopeInMount = scopeInMount;
        this.cacheHere = cacheHere;
    }

    /**
     * For an engine that doesn't say which table a file belongs to. The node then goes by the file's path.
     */
    public static ReadContext ofQuery(String queryId)
    {
        return new ReadContext(queryId, "", false);
    }

    /**
     * @param partition such as {@code year=2024/month=01}, or empty
     * @param cacheHere whether the split runs where it was placed, so that this node should hold all that it reads
     */
    public static ReadContext ofSplit(String queryId, String schema, String table, String partition, boolean cacheHere)
    {
        String levels = schema.replace("/", "%2F") + "/" + table.replace("/", "%2F");
        boolean partitioned = !partition.isEmpty() && !partition.equals("<UNPARTITIONED>"); // Hive's name for none
        return new ReadContext(queryId, partitioned ? levels + "/" + partition : levels, cacheHere);
    }

    /**
     * Returns the partition that a location's {@code name=value} folders spell, which is how Iceberg prints one.
     */
    public static String partitionIn(String location)
    {
        String folders = location.substring(location.lastIndexOf("/data/") + 1, location.lastIndexOf('/') + 1);
        return Arrays.stream(folders.split("/")).filter(folder -> folder.indexOf('=') > 0).collect(joining("/"));
    }

    public Figures figures()
    {
        return figures;
    }

    /**
     * Returns the header lines for a read. A scope's first level is the mount, as it is when a path gives the scope.
     */
    String headers(String path)
    {
        String scope = path.substring(0, path.indexOf('/') + 1) + scopeInMount;
        return optionalHeader("X-Query-Id", queryId, MAX_QUERY_ID_BYTES) +
                optionalHeader("X-Scope", scopeInMount.isEmpty() || scope.contains("//") ? "" : scope, MAX_SCOPE_BYTES) +
                (cacheHere ? "X-Cache-Here: true\r\n" : "");
    }
}

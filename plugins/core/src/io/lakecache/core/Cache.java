package io.lakecache.core;

import java.io.Closeable;
import java.io.IOException;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import java.util.regex.Pattern;

import static java.util.Objects.requireNonNull;

/**
 * The cache as one catalog or file system sees it. It is safe for concurrent use.
 */
public final class Cache
        implements Closeable
{
    private static final Pattern IN_BUCKET = Pattern.compile("(?i)(s3[an]?|gs):");
    // These drivers' streams don't say where a file ends. The node refuses a version that is of another length.
    private static final Pattern LENGTH_UNTOLD = Pattern.compile("(?i)(abfss?|wasbs?|s?webhdfs):");

    private final Key key;
    private final Cluster cluster;
    private final Router router;

    private Cache(Settings settings, Supplier<String> worker)
    {
        key = settings.key();
        cluster = new Cluster(settings, requireNonNull(worker, "worker is null"));
        router = new Router(cluster);
    }

    /**
     * Returns at once, whether or not the cache is up.
     *
     * @param worker gives the address by which the engine's scheduler knows this process, or the empty string
     */
    public static Cache start(Settings settings, Supplier<String> worker)
    {
        Cache cache = new Cache(settings, worker);
        cache.cluster.start();
        return cache;
    }

    public boolean isMounted(String location)
    {
        return cluster.mounts().resolve(location).isPresent();
    }

    /**
     * Returns nothing if the engine should open the file itself.
     *
     * <p>A node reads under its own identity. So where files have permissions of their own, which is everywhere but
     * on S3 and GCS, the user first opens the file at the origin. On HDFS that is one call to the namenode. It also
     * shows up a file that is still being written, of which readers see more than its status tells.
     */
    public Optional<CachedFile> open(String location, Version version, ReadContext context, OriginFile origin)
            throws IOException
    {
        Optional<String> path = cluster.mounts().resolve(location);
        if (!path.isPresent() || version.length <= 0 || !mayRead(location, version, origin)) {
            return Optional.empty();
        }
        NodeReader nodes = new NodeReader(key, path.get(), version, context);
        return Optional.of(new CachedFile(cluster, nodes, origin, location, version.length, context.figures()));
    }

    public Router router()
    {
        return router;
    }

    /**
     * @param workers gives the addresses of the engine's live workers, as each gave its own to {@link #start}
     */
    public Placer newPlacer(Supplier<Set<String>> workers)
    {
        return new Placer(router, workers);
    }

    Cluster cluster()
    {
        return cluster;
    }

    @Override
    public void close()
    {
        cluster.close();
    }

    private static boolean mayRead(String location, Version version, OriginFile origin)
            throws IOException
    {
        return IN_BUCKET.matcher(location).lookingAt() || origin.opensWithLength(version.length) || LENGTH_UNTOLD.matcher(location).lookingAt();
    }
}

package io.lakecache.hadoop;

import io.lakecache.core.Cache;
import io.lakecache.core.Settings;
import org.apache.hadoop.conf.Configuration;

import java.io.Closeable;
import java.util.HashMap;
import java.util.Map;

/**
 * One file system's hold on a {@link Cache}. Hadoop makes a file system for each user and bucket, and those with equal
 * settings share their connections and threads.
 */
final class SharedCache
        implements Closeable
{
    // Both guarded by the class
    private static final Map<Settings, Cache> CACHES = new HashMap<>();
    private static final Map<Settings, Integer> HOLDERS = new HashMap<>();

    private final Settings settings;
    private final Cache cache;
    private boolean closed;

    private SharedCache(Settings settings, Cache cache)
    {
        this.settings = settings;
        this.cache = cache;
    }

    static SharedCache acquire(Configuration conf, Jobs jobs)
    {
        Settings settings = readSettings(conf);
        synchronized (SharedCache.class) {
            Cache cache = CACHES.computeIfAbsent(settings, key -> Cache.start(key, jobs::workerHost));
            HOLDERS.merge(settings, 1, Integer::sum);
            return new SharedCache(settings, cache);
        }
    }

    Cache cache()
    {
        return cache;
    }

    @Override
    public void close()
    {
        synchronized (SharedCache.class) {
            if (!closed && HOLDERS.compute(settings, (key, holders) -> holders == 1 ? null : holders - 1) == null) {
                CACHES.remove(settings).close();
            }
            closed = true;
        }
    }

    private static Settings readSettings(Configuration conf)
    {
        Map<String, String> properties = new HashMap<>();
        conf.getPropsWithPrefix(Settings.PREFIX).forEach((name, value) -> properties.put(Settings.PREFIX + name, value));
        return new Settings(properties);
    }
}

package io.lakecache.presto;

import com.facebook.presto.cache.CacheFactory;
import com.facebook.presto.cache.CacheManager;
import com.facebook.presto.cache.CacheType;
import com.facebook.presto.cache.CachingFileSystem;
import com.facebook.presto.hive.HiveFileContext;
import com.facebook.presto.hive.filesystem.ExtendedFileSystem;
import io.lakecache.core.Cache;
import io.lakecache.core.Forwarder;
import io.lakecache.core.ReadContext;
import io.lakecache.core.Version;
import io.lakecache.hadoop.CachingInputStream;
import io.lakecache.hadoop.StockFile;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.Path;

import java.io.IOException;
import java.net.URI;
import java.util.OptionalLong;

import static io.lakecache.core.Members.requireGetter;
import static java.util.Objects.requireNonNull;

/**
 * The files of one split. A file system that is made along with the split's page source reads them through the cache
 * for as long as it lives.
 */
final class SplitFiles
{
    private static final ThreadLocal<SplitFiles> CURRENT = new ThreadLocal<>();

    private final Cache cache;
    private final ReadContext context;

    SplitFiles(Cache cache, ReadContext context)
    {
        this.cache = requireNonNull(cache, "cache is null");
        this.context = requireNonNull(context, "context is null");
    }

    // An override that no longer overrides would cache nothing, in silence.
    static void checkFit()
            throws NoSuchMethodException
    {
        CacheFactory.class.getMethod(
                "createCachingFileSystem", Configuration.class, URI.class, ExtendedFileSystem.class, CacheManager.class, boolean.class, CacheType.class, boolean.class);
        ExtendedFileSystem.class.getMethod("openFile", Path.class, HiveFileContext.class);
        requireGetter(HiveFileContext.class, "getFileSize", OptionalLong.class);
        requireGetter(HiveFileContext.class, "getModificationTime", long.class);
    }

    static CacheFactory install(CacheFactory stock)
    {
        return new CacheFactory()
        {
            @Override
            public ExtendedFileSystem createCachingFileSystem(
                    Configuration configuration,
                    URI uri,
                    ExtendedFileSystem fileSystem,
                    CacheManager manager,
                    boolean enabled,
                    CacheType type,
                    boolean validate)
                    throws IOException
            {
                ExtendedFileSystem made = stock.createCachingFileSystem(configuration, uri, fileSystem, manager, enabled, type, validate);
                return CURRENT.get() == null ? made : CURRENT.get().wrap(made, uri);
            }
        };
    }

    Object during(Forwarder.Call createPageSource)
            throws Throwable
    {
        CURRENT.set(this);
        try {
            return createPageSource.proceed();
        }
        finally {
            CURRENT.remove();
        }
    }

    private ExtendedFileSystem wrap(ExtendedFileSystem stock, URI uri)
    {
        return new CachingFileSystem(stock, uri)
        {
            @Override
            public FSDataInputStream openFile(Path path, HiveFileContext file)
                    throws Exception
            {
                // Its version would take a stat.
                if (!file.getFileSize().isPresent()) {
                    return stock.openFile(path, file);
                }
                return CachingInputStream.open(
                        cache,
                        new StockFile(stock, path, () -> openStock(stock, path, file)),
                        Version.of(file.getFileSize().getAsLong(), file.getModificationTime()),
                        context,
                        bytes -> {}); // Presto counts them itself
            }
        };
    }

    private static FSDataInputStream openStock(ExtendedFileSystem stock, Path path, HiveFileContext file)
            throws IOException
    {
        try {
            return stock.openFile(path, file);
        }
        catch (IOException | RuntimeException e) {
            throw e;
        }
        catch (Exception e) {
            throw new IOException(e);
        }
    }
}

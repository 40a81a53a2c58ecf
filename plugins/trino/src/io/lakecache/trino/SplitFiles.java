package io.lakecache.trino;

import io.lakecache.core.Cache;
import io.lakecache.core.CachedFile;
import io.lakecache.core.Forwarder;
import io.lakecache.core.ReadContext;
import io.lakecache.core.Version;
import io.trino.filesystem.Location;
import io.trino.filesystem.TrinoFileSystem;
import io.trino.filesystem.TrinoFileSystemFactory;
import io.trino.filesystem.TrinoInputFile;

import java.util.Optional;

/**
 * The files of one split. A file system that is made along with the split's page source reads them through the cache
 * for as long as it lives, since lazy blocks are loaded outside any call to the page source.
 *
 * @param listedVersion the version of the split's own file, or nothing if the table format never rewrites a file
 */
record SplitFiles(Cache cache, ReadContext context, String path, Optional<Version> listedVersion)
{
    private static final ThreadLocal<SplitFiles> CURRENT = new ThreadLocal<>();

    static TrinoFileSystemFactory install(TrinoFileSystemFactory stock)
    {
        return Forwarder.of(TrinoFileSystemFactory.class, stock)
                .transform("create", TrinoFileSystem.class, fileSystem -> CURRENT.get() == null ? fileSystem : CURRENT.get().wrap(fileSystem))
                .build();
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

    private TrinoFileSystem wrap(TrinoFileSystem stock)
    {
        return Forwarder.of(TrinoFileSystem.class, stock)
                .intercept("newInputFile", call -> {
                    TrinoInputFile file = (TrinoInputFile) call.proceed();
                    return versionOf(call).map(version -> wrap(stock, file, version)).orElse(file);
                })
                .build();
    }

    // A file whose version only a stat could tell is left to the stock file system.
    private Optional<Version> versionOf(Forwarder.Call newInputFile)
    {
        String location = newInputFile.get(Location.class).toString();
        if (!cache.isMounted(location)) {
            return Optional.empty();
        }
        if (listedVersion.isPresent()) {
            return location.equals(path) ? listedVersion : Optional.empty();
        }
        return newInputFile.has(Long.class) ? Optional.of(Version.immutable(newInputFile.get(Long.class))) : Optional.empty();
    }

    private TrinoInputFile wrap(TrinoFileSystem fileSystem, TrinoInputFile stock, Version version)
    {
        return Forwarder.of(TrinoInputFile.class, stock)
                .intercept("length", call -> version.length())
                .intercept("newInput", call -> {
                    StockFile origin = new StockFile(fileSystem, stock);
                    Optional<CachedFile> file = cache.open(stock.location().toString(), version, context, origin);
                    return file.isPresent() ? new CachingInput(file.get(), origin) : call.proceed();
                })
                .intercept("newStream", call -> {
                    StockFile origin = new StockFile(fileSystem, stock);
                    Optional<CachedFile> file = cache.open(stock.location().toString(), version, context, origin);
                    return file.isPresent() ? new CachingInputStream(file.get(), origin) : call.proceed();
                })
                .build();
    }
}

package io.lakecache.hadoop;

import io.lakecache.core.Version;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FileSystem.Statistics;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;

import java.io.Closeable;
import java.io.IOException;
import java.util.Optional;

/**
 * Opens the mounted files of one stock file system through the cache, and knows where their sections are.
 */
final class CachedReads
        implements Closeable
{
    private final FileSystem stock;
    private final Statistics statistics;
    private final Jobs jobs;
    private final SharedCache shared;
    private final Locations locations;

    CachedReads(FileSystem stock, Configuration conf, Statistics statistics, Jobs jobs)
    {
        this.stock = stock;
        this.statistics = statistics;
        this.jobs = jobs;
        shared = SharedCache.acquire(conf, jobs);
        locations = new Locations(shared.cache());
    }

    Locations locations()
    {
        return locations;
    }

    boolean isMounted(Path path)
    {
        return shared.cache().isMounted(stock.makeQualified(path).toString());
    }

    FSDataInputStream open(Path path, Optional<FileStatus> known, StockFile.Opener opener)
            throws IOException
    {
        if (!isMounted(path)) {
            return opener.open();
        }
        FileStatus status = known.isPresent() ? known.get() : stock.getFileStatus(path);
        if (!status.isFile() || (!known.isPresent() && isBeingWritten(path))) {
            return opener.open();
        }
        return CachingInputStream.open(
                shared.cache(),
                new StockFile(stock, stock.makeQualified(path), opener),
                Version.of(status.getLen(), status.getModificationTime()),
                jobs.readContext(),
                statistics::incrementBytesRead);
    }

    // HDFS's own stream reads all that a writer has flushed, which is more than the status says.
    private boolean isBeingWritten(Path path)
            throws IOException
    {
        // The scheme comes first, since a client of an object store may lack HDFS's classes.
        return "hdfs".equals(stock.getUri().getScheme()) && stock instanceof DistributedFileSystem && !((DistributedFileSystem) stock).isFileClosed(path);
    }

    @Override
    public void close()
    {
        shared.close();
    }
}

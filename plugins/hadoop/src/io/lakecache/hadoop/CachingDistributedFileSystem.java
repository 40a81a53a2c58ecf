package io.lakecache.hadoop;

import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.PathFilter;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.hdfs.DistributedFileSystem;

import java.io.IOException;
import java.net.URI;
import java.util.Optional;

/**
 * What {@link CachingFileSystem} does, for callers that insist on HDFS's own class. Hive is one: it makes an
 * {@code HdfsAdmin} before it moves a file into a table.
 */
public final class CachingDistributedFileSystem
        extends DistributedFileSystem
{
    private final Jobs jobs = Jobs.detect();

    private CachedReads reads;

    @Override
    public void initialize(URI uri, Configuration conf)
            throws IOException
    {
        super.initialize(uri, conf);
        reads = new CachedReads(this, conf, statistics, jobs);
    }

    @Override
    public FSDataInputStream open(Path path, int bufferSize)
            throws IOException
    {
        return reads.open(path, Optional.empty(), () -> super.open(path, bufferSize));
    }

    @Override
    public FileStatus getFileStatus(Path path)
            throws IOException
    {
        jobs.planning();
        return super.getFileStatus(path);
    }

    @Override
    public FileStatus[] listStatus(Path path)
            throws IOException
    {
        jobs.planning();
        return reads.locations().noteListing(super.listStatus(path));
    }

    @Override
    public BlockLocation[] getFileBlockLocations(FileStatus file, long start, long length)
            throws IOException
    {
        Optional<BlockLocation[]> placed = reads.locations().of(file, start, length);
        return placed.isPresent() ? placed.get() : super.getFileBlockLocations(file, start, length);
    }

    @Override
    protected RemoteIterator<LocatedFileStatus> listLocatedStatus(Path path, PathFilter filter)
            throws IOException
    {
        jobs.planning();
        return reads.locations().place(super.listLocatedStatus(path, filter));
    }

    @Override
    public void close()
            throws IOException
    {
        if (reads != null) {
            reads.close();
        }
        super.close();
    }
}

package io.lakecache.hadoop;

import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FilterFileSystem;
import org.apache.hadoop.fs.FutureDataInputStreamBuilder;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.PathFilter;
import org.apache.hadoop.fs.RemoteIterator;
import org.apache.hadoop.fs.impl.OpenFileParameters;
import org.apache.hadoop.util.LambdaUtils;
import org.apache.hadoop.util.ReflectionUtils;

import java.io.IOException;
import java.net.URI;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;

import static org.apache.hadoop.util.functional.FutureIO.awaitFuture;

/**
 * The value of {@code fs.SCHEME.impl} that reads mounted files through lakecache, and gives their block locations from
 * its router. Everything else goes to the file system that the scheme would have had, or to the class that
 * {@code fs.SCHEME.lakecache.impl} names.
 */
public final class CachingFileSystem
        extends FilterFileSystem
{
    private final Jobs jobs = Jobs.detect();

    private CachedReads reads;

    @Override
    public void initialize(URI uri, Configuration conf)
            throws IOException
    {
        checkCommitter(uri, conf);
        // FilterFileSystem would take a file system that has a configuration for an initialized one.
        fs = ReflectionUtils.newInstance(stockClass(uri.getScheme(), conf), conf);
        fs.initialize(uri, conf);
        super.initialize(uri, conf);
        statistics = sharedStatistics(uri.getScheme());
        reads = new CachedReads(fs, conf, statistics, jobs);
    }

    @Override
    public String getScheme()
    {
        return getUri().getScheme();
    }

    @Override
    public String getCanonicalServiceName()
    {
        return fs.getCanonicalServiceName();
    }

    @Override
    public FSDataInputStream open(Path path, int bufferSize)
            throws IOException
    {
        return reads.open(path, Optional.empty(), () -> fs.open(path, bufferSize));
    }

    @Override
    public FutureDataInputStreamBuilder openFile(Path path)
            throws IOException
    {
        return createDataInputStreamBuilder(this, path);
    }

    @Override
    protected CompletableFuture<FSDataInputStream> openFileWithOptions(Path path, OpenFileParameters parameters)
            throws IOException
    {
        StockFile.Opener stock = () -> awaitFuture(super.openFileWithOptions(path, parameters));
        // A mandatory option may change what the bytes are, as S3 Select does.
        if (!parameters.getMandatoryKeys().isEmpty() || !reads.isMounted(path)) {
            return super.openFileWithOptions(path, parameters);
        }
        return LambdaUtils.eval(new CompletableFuture<>(), () -> reads.open(path, Optional.ofNullable(parameters.getStatus()), stock));
    }

    @Override
    public FileStatus getFileStatus(Path path)
            throws IOException
    {
        jobs.planning();
        return fs.getFileStatus(path);
    }

    @Override
    public FileStatus[] listStatus(Path path)
            throws IOException
    {
        jobs.planning();
        return reads.locations().noteListing(fs.listStatus(path));
    }

    @Override
    public BlockLocation[] getFileBlockLocations(FileStatus file, long start, long length)
            throws IOException
    {
        Optional<BlockLocation[]> placed = reads.locations().of(file, start, length);
        return placed.isPresent() ? placed.get() : fs.getFileBlockLocations(file, start, length);
    }

    @Override
    public RemoteIterator<LocatedFileStatus> listLocatedStatus(Path path)
            throws IOException
    {
        jobs.planning();
        return reads.locations().place(fs.listLocatedStatus(path));
    }

    @Override
    protected RemoteIterator<LocatedFileStatus> listLocatedStatus(Path path, PathFilter filter)
            throws IOException
    {
        jobs.planning();
        return reads.locations().place(super.listLocatedStatus(path, filter));
    }

    // An object store lists a whole tree at once, which the default, folder by folder, would lose.
    @Override
    public RemoteIterator<LocatedFileStatus> listFiles(Path path, boolean recursive)
            throws IOException
    {
        jobs.planning();
        return reads.locations().place(fs.listFiles(path, recursive));
    }

    @Override
    public void close()
            throws IOException
    {
        try {
            if (fs != null) {
                super.close();
            }
        }
        finally {
            if (reads != null) {
                reads.close();
            }
        }
    }

    // These take only S3A's own class, and a job must not get the renaming one instead in silence.
    private static void checkCommitter(URI uri, Configuration conf)
            throws IOException
    {
        String committer = conf.getTrimmed("fs.s3a.committer.name", "");
        if (uri.getScheme().equals("s3a") && !committer.isEmpty() && !committer.equals("file")) {
            throw new IOException("S3A's " + committer + " committer can't write through lakecache: unset fs.s3a.committer.name, or fs.s3a.impl");
        }
    }

    // Hadoop keeps statistics by class, and under the first scheme that asks. Tools look them up by scheme.
    @SuppressWarnings("deprecation")
    private Statistics sharedStatistics(String scheme)
    {
        return getStatistics(scheme, fs.getClass());
    }

    private static Class<? extends FileSystem> stockClass(String scheme, Configuration conf)
            throws IOException
    {
        String setting = "fs." + scheme + ".lakecache.impl";
        Configuration defaults = new Configuration(false);
        defaults.setClassLoader(conf.getClassLoader());
        defaults.addResource("core-default.xml");
        if (conf.getTrimmed(setting) != null) {
            defaults.set("fs." + scheme + ".impl", conf.getTrimmed(setting));
        }
        try {
            Class<? extends FileSystem> stock = getFileSystemClass(scheme, defaults);
            if (stock == CachingFileSystem.class) {
                throw new IOException("It is lakecache's own");
            }
            return stock;
        }
        catch (IOException | RuntimeException e) {
            throw new IOException("lakecache needs the real file system for " + scheme + "://, whose class " + setting + " can name: " + e.getMessage(), e);
        }
    }
}

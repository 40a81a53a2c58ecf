package io.lakecache.hadoop;

import io.lakecache.core.OriginFile;
import io.lakecache.core.Version;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;

import java.io.Closeable;
import java.io.IOException;

import static java.lang.Math.min;
import static java.util.Objects.requireNonNull;

/**
 * A file of the stock file system, which is read only when the cache can't serve. Presto's plug-in has it too.
 */
public final class StockFile
        implements OriginFile, Closeable
{
    private final FileSystem fileSystem;
    private final Path path;
    private final Opener opener;

    private volatile FSDataInputStream stream;
    private volatile boolean closed;

    /**
     * @param path with its scheme and authority
     */
    public StockFile(FileSystem fileSystem, Path path, Opener opener)
    {
        this.fileSystem = requireNonNull(fileSystem, "fileSystem is null");
        this.path = requireNonNull(path, "path is null");
        this.opener = requireNonNull(opener, "opener is null");
    }

    synchronized FSDataInputStream stream()
            throws IOException
    {
        ensureOpen();
        if (stream == null) {
            stream = opener.open();
        }
        return stream;
    }

    FSDataInputStream streamAt(long position)
            throws IOException
    {
        if (stream().getPos() != position) {
            stream.seek(position);
        }
        return stream;
    }

    boolean isOpen()
    {
        return stream != null;
    }

    void ensureOpen()
            throws IOException
    {
        if (closed) {
            throw new IOException("Stream is closed: " + path);
        }
    }

    @Override
    public boolean opensWithLength(long length)
            throws IOException
    {
        try (FSDataInputStream probe = opener.open()) {
            if (probe.available() != min(length, Integer.MAX_VALUE)) {
                return false;
            }
            // That count stops at 2 GiB.
            return length < Integer.MAX_VALUE || (probe.skip(length) == length && probe.available() == 0);
        }
    }

    @Override
    public void readFully(long position, byte[] buffer, int offset, int length)
            throws IOException
    {
        stream().readFully(position, buffer, offset, length);
    }

    @Override
    public Version stat()
            throws IOException
    {
        FileStatus status = fileSystem.getFileStatus(path);
        return Version.of(status.getLen(), status.getModificationTime());
    }

    @Override
    public synchronized void close()
            throws IOException
    {
        closed = true;
        if (stream != null) {
            stream.close();
        }
    }

    @Override
    public String toString()
    {
        return path.toString();
    }

    /**
     * Opens the file as the caller asked, with its options.
     */
    public interface Opener
    {
        FSDataInputStream open()
                throws IOException;
    }
}

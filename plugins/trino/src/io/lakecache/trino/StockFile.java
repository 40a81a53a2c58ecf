package io.lakecache.trino;

import io.lakecache.core.OriginFile;
import io.lakecache.core.Version;
import io.trino.filesystem.TrinoFileSystem;
import io.trino.filesystem.TrinoInput;
import io.trino.filesystem.TrinoInputFile;
import io.trino.filesystem.TrinoInputStream;

import java.io.Closeable;
import java.io.IOException;

import static java.lang.Math.min;
import static java.util.Objects.requireNonNull;

/**
 * A file of the stock file system, which is read only when the cache can't serve.
 */
final class StockFile
        implements OriginFile, Closeable
{
    private final TrinoFileSystem fileSystem;
    private final TrinoInputFile file;

    private TrinoInput input;
    private TrinoInputStream stream;
    private boolean closed;

    StockFile(TrinoFileSystem fileSystem, TrinoInputFile file)
    {
        this.fileSystem = requireNonNull(fileSystem, "fileSystem is null");
        this.file = requireNonNull(file, "file is null");
    }

    TrinoInput input()
            throws IOException
    {
        if (input == null) {
            input = file.newInput();
        }
        return input;
    }

    TrinoInputStream streamAt(long position)
            throws IOException
    {
        if (stream == null) {
            stream = file.newStream();
        }
        if (stream.getPosition() != position) {
            stream.seek(position);
        }
        return stream;
    }

    void ensureOpen()
            throws IOException
    {
        if (closed) {
            throw new IOException("Stream closed: " + this);
        }
    }

    @Override
    public boolean opensWithLength(long length)
            throws IOException
    {
        try (TrinoInputStream probe = file.newStream()) {
            return probe.available() == min(length, Integer.MAX_VALUE);
        }
    }

    @Override
    public void readFully(long position, byte[] buffer, int offset, int length)
            throws IOException
    {
        input().readFully(position, buffer, offset, length);
    }

    @Override
    public Version stat()
            throws IOException
    {
        TrinoInputFile fresh = fileSystem.newInputFile(file.location());
        return Version.of(fresh.length(), fresh.lastModified().toEpochMilli());
    }

    @Override
    public void close()
            throws IOException
    {
        closed = true;
        try {
            if (input != null) {
                input.close();
            }
        }
        finally {
            if (stream != null) {
                stream.close();
            }
        }
    }

    @Override
    public String toString()
    {
        return file.location().toString();
    }
}

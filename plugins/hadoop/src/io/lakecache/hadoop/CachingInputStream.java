package io.lakecache.hadoop;

import io.lakecache.core.Cache;
import io.lakecache.core.CachedFile;
import io.lakecache.core.ReadContext;
import io.lakecache.core.Version;
import org.apache.hadoop.fs.ByteBufferReadable;
import org.apache.hadoop.fs.FSDataInputStream;
import org.apache.hadoop.fs.FSInputStream;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Optional;
import java.util.function.LongConsumer;

import static io.lakecache.core.CachedFile.DECLINED;
import static java.lang.Math.max;
import static java.lang.Math.min;
import static java.util.Objects.requireNonNull;

/**
 * A Hadoop stream over a cached file. Presto's plug-in has it too, so it keeps to Hadoop 2.7.
 */
public final class CachingInputStream
        extends FSInputStream
        implements ByteBufferReadable
{
    private static final int MAX_SCRATCH_BYTES = 256 << 10;

    private final CachedFile file;
    private final StockFile stock;
    private final LongConsumer bytesRead;

    // Guarded by this
    private long position;
    private byte[] scratch = new byte[1];

    private CachingInputStream(CachedFile file, StockFile stock, LongConsumer bytesRead)
    {
        this.file = file;
        this.stock = stock;
        this.bytesRead = requireNonNull(bytesRead, "bytesRead is null");
    }

    /**
     * Returns the stock stream if the file is not for the cache.
     *
     * @param bytesRead hears of the bytes that the stock file system doesn't count
     */
    public static FSDataInputStream open(Cache cache, StockFile stock, Version version, ReadContext context, LongConsumer bytesRead)
            throws IOException
    {
        Optional<CachedFile> file = cache.open(stock.toString(), version, context, stock);
        return file.isPresent() ? new FSDataInputStream(new CachingInputStream(file.get(), stock, bytesRead)) : stock.stream();
    }

    @Override
    public synchronized long getPos()
    {
        return position;
    }

    @Override
    public synchronized void seek(long target)
            throws IOException
    {
        stock.ensureOpen();
        if (target < 0 || target > file.length()) {
            stock.stream().seek(target); // file systems differ on whether this is an error
        }
        position = target;
    }

    @Override
    public boolean seekToNewSource(long target)
    {
        return false;
    }

    @Override
    public synchronized long skip(long count)
            throws IOException
    {
        stock.ensureOpen();
        long skipped = max(min(count, file.length() - position), 0);
        position += skipped;
        return skipped;
    }

    @Override
    public synchronized int available()
            throws IOException
    {
        stock.ensureOpen();
        return (int) max(min(file.length() - position, Integer.MAX_VALUE), 0);
    }

    @Override
    public synchronized int read()
            throws IOException
    {
        return read(scratch, 0, 1) < 0 ? -1 : scratch[0] & 0xFF;
    }

    @Override
    public synchronized int read(byte[] buffer, int offset, int length)
            throws IOException
    {
        int count = readCached(position, buffer, offset, length);
        if (count == DECLINED) {
            count = file.countDirect(stock.streamAt(position).read(buffer, offset, length));
        }
        position += max(count, 0);
        return count;
    }

    @Override
    public synchronized int read(ByteBuffer buffer)
            throws IOException
    {
        if (buffer.hasArray()) {
            int count = read(buffer.array(), buffer.arrayOffset() + buffer.position(), buffer.remaining());
            buffer.position(buffer.position() + max(count, 0));
            return count;
        }
        int length = min(buffer.remaining(), MAX_SCRATCH_BYTES);
        if (scratch.length < length) {
            scratch = new byte[length];
        }
        int count = read(scratch, 0, length);
        buffer.put(scratch, 0, max(count, 0));
        return count;
    }

    @Override
    public int read(long start, byte[] buffer, int offset, int length)
            throws IOException
    {
        int count = readCached(start, buffer, offset, length);
        return count == DECLINED ? file.countDirect(stock.stream().read(start, buffer, offset, length)) : count;
    }

    @Override
    public void close()
            throws IOException
    {
        stock.close();
    }

    private int readCached(long start, byte[] buffer, int offset, int length)
            throws IOException
    {
        stock.ensureOpen();
        int count = file.read(start, buffer, offset, length);
        if (count > 0 && !stock.isOpen()) {
            bytesRead.accept(count);
        }
        return count;
    }
}

package io.lakecache.trino;

import io.lakecache.core.CachedFile;
import io.trino.filesystem.TrinoInputStream;

import java.io.IOException;

import static io.lakecache.core.CachedFile.DECLINED;
import static java.lang.Math.max;
import static java.lang.Math.min;
import static java.util.Objects.requireNonNull;

final class CachingInputStream
        extends TrinoInputStream
{
    private final CachedFile file;
    private final StockFile stock;
    private final byte[] oneByte = new byte[1];

    private long position;

    CachingInputStream(CachedFile file, StockFile stock)
    {
        this.file = requireNonNull(file, "file is null");
        this.stock = requireNonNull(stock, "stock is null");
    }

    @Override
    public long getPosition()
    {
        return position;
    }

    @Override
    public void seek(long target)
            throws IOException
    {
        stock.ensureOpen();
        if (target < 0 || target > file.length()) {
            stock.streamAt(target); // which refuses in its own words, unless the file has grown
        }
        position = target;
    }

    @Override
    public long skip(long count)
            throws IOException
    {
        stock.ensureOpen();
        long skipped = max(min(count, file.length() - position), 0);
        position += skipped;
        return skipped;
    }

    @Override
    public int read()
            throws IOException
    {
        return read(oneByte, 0, 1) < 0 ? -1 : oneByte[0] & 0xFF;
    }

    @Override
    public int read(byte[] buffer, int offset, int length)
            throws IOException
    {
        stock.ensureOpen();
        int count = file.read(position, buffer, offset, length);
        if (count == DECLINED) {
            count = file.countDirect(stock.streamAt(position).read(buffer, offset, length));
        }
        position += max(count, 0);
        return count;
    }

    @Override
    public void close()
            throws IOException
    {
        stock.close();
    }
}

package io.lakecache.trino;

import io.lakecache.core.CachedFile;
import io.trino.filesystem.TrinoInput;

import java.io.IOException;

import static java.lang.Math.min;
import static java.util.Objects.requireNonNull;

final class CachingInput
        implements TrinoInput
{
    private final CachedFile file;
    private final StockFile stock;

    CachingInput(CachedFile file, StockFile stock)
    {
        this.file = requireNonNull(file, "file is null");
        this.stock = requireNonNull(stock, "stock is null");
    }

    @Override
    public void readFully(long position, byte[] buffer, int offset, int length)
            throws IOException
    {
        stock.ensureOpen();
        if (!file.readFully(position, buffer, offset, length)) {
            stock.input().readFully(position, buffer, offset, length);
            file.countDirect(length);
        }
    }

    @Override
    public int readTail(byte[] buffer, int offset, int length)
            throws IOException
    {
        stock.ensureOpen();
        int size = (int) min(length, file.length());
        if (file.readFully(file.length() - size, buffer, offset, size)) {
            return size;
        }
        return file.countDirect(stock.input().readTail(buffer, offset, length));
    }

    @Override
    public void close()
            throws IOException
    {
        stock.close();
    }

    @Override
    public String toString()
    {
        return stock.toString();
    }
}

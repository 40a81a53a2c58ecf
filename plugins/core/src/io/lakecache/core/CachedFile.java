package io.lakecache.core;

import java.io.EOFException;
import java.io.IOException;
import java.util.Optional;

import static io.lakecache.core.Figure.DIRECT_BYTES;
import static java.lang.Math.max;
import static java.lang.Math.min;

/**
 * One version of one file, read through the cache. It holds no connection, so there is nothing to close. It is safe
 * for concurrent use, though reads take turns.
 *
 * <p>If the cache can't serve the first read, the file {@linkplain #DECLINED declines} that one and all that follow,
 * and the engine reads as it would with no plug-in. Once the engine has had bytes from a node, the file answers for
 * the rest: what the nodes don't give comes from the origin, provided that it is of the same version.
 */
public final class CachedFile
{
    /**
     * Tells the caller to read from the engine's own file system.
     */
    public static final int DECLINED = -2;

    // A file of this size comes whole, and a sequential reader's window grows to it.
    private static final int MAX_WINDOW_BYTES = 1 << 20;
    private static final int MIN_SEQUENTIAL_WINDOW_BYTES = 64 << 10;
    // Small, since the node fetches on a miss whatever is asked of it
    private static final int MIN_WINDOW_BYTES = 4 << 10;

    private final Cluster cluster;
    private final NodeReader nodes;
    private final OriginFile origin;
    private final String location;
    private final long fileLength;
    private final Figures figures;

    private boolean begun;
    private boolean declined;
    private long previousEnd = -1;

    private byte[] window = new byte[0];
    private long windowStart;
    private int windowLength;

    CachedFile(Cluster cluster, NodeReader nodes, OriginFile origin, String location, long fileLength, Figures figures)
    {
        this.cluster = cluster;
        this.nodes = nodes;
        this.origin = origin;
        this.location = location;
        this.fileLength = fileLength;
        this.figures = figures;
    }

    public long length()
    {
        return fileLength;
    }

    /**
     * Reads all of a range that lies within the file.
     *
     * @return the number of bytes, -1 at the end of the file, or {@link #DECLINED}
     */
    public synchronized int read(long position, byte[] buffer, int offset, int length)
            throws IOException
    {
        if (offset < 0 || length < 0 || length > buffer.length - offset) {
            throw new IndexOutOfBoundsException(length + " bytes at " + offset + " don't fit a buffer of " + buffer.length);
        }
        if (position < 0) {
            throw new EOFException("Negative position " + position + " in " + location);
        }
        if (length == 0) {
            return 0;
        }
        if (declined || (!begun && position >= fileLength)) {
            return decline();
        }
        if (position >= fileLength) {
            return -1;
        }

        int wanted = (int) min(length, fileLength - position);
        int done = copyFromWindow(position, buffer, offset, wanted);
        boolean sequential = done > 0 || position == previousEnd;
        if (done < wanted && !readPastWindow(position + done, buffer, offset + done, wanted - done, sequential)) {
            return decline();
        }
        begun = true;
        previousEnd = position + wanted;
        return wanted;
    }

    /**
     * Reads exactly this range, or returns false if the file declines.
     */
    public boolean readFully(long position, byte[] buffer, int offset, int length)
            throws IOException
    {
        int done = read(position, buffer, offset, length);
        if (done != DECLINED && done < length) {
            throw new EOFException("Cannot read " + length + " bytes at " + position + " of " + location + ", which has " + fileLength);
        }
        return done != DECLINED;
    }

    /**
     * Counts what the caller has read by itself after {@link #DECLINED}, and returns it.
     */
    public int countDirect(int bytes)
    {
        figures.add(DIRECT_BYTES, max(bytes, 0));
        return bytes;
    }

    private int decline()
    {
        declined = true;
        return DECLINED;
    }

    private boolean readPastWindow(long position, byte[] buffer, int offset, int length, boolean sequential)
            throws IOException
    {
        boolean whole = fileLength <= MAX_WINDOW_BYTES;
        long start = whole ? 0 : position;
        int size = (int) (whole ? fileLength : min(windowSize(sequential), fileLength - position));
        if (length >= size) {
            return fetch(position, buffer, offset, length);
        }
        if (window.length < size) {
            window = new byte[size];
        }
        windowLength = 0; // in case it fails
        if (!fetch(start, window, 0, size)) {
            return false;
        }
        windowStart = start;
        windowLength = size;
        copyFromWindow(position, buffer, offset, length);
        return true;
    }

    private int windowSize(boolean sequential)
    {
        return sequential ? min(max(2 * windowLength, MIN_SEQUENTIAL_WINDOW_BYTES), MAX_WINDOW_BYTES) : MIN_WINDOW_BYTES;
    }

    private int copyFromWindow(long position, byte[] buffer, int offset, int length)
    {
        if (position < windowStart || position >= windowStart + windowLength) {
            return 0;
        }
        int copied = (int) min(length, windowStart + windowLength - position);
        System.arraycopy(window, (int) (position - windowStart), buffer, offset, copied);
        return copied;
    }

    // Returns false if the nodes fall short, and the engine has had nothing from them yet.
    private boolean fetch(long position, byte[] buffer, int offset, int length)
            throws IOException
    {
        int done = nodes.read(cluster.ownNode(), position, buffer, offset, length);
        Optional<Endpoint> standby = cluster.standby();
        if (done < length && standby.isPresent()) {
            done += nodes.read(standby.get(), position + done, buffer, offset + done, length - done);
        }
        if (done < length && begun) {
            finishAtOrigin(position + done, buffer, offset + done, length - done);
            return true;
        }
        return done == length;
    }

    private void finishAtOrigin(long position, byte[] buffer, int offset, int length)
            throws IOException
    {
        origin.readFully(position, buffer, offset, length);
        // The stat comes second, so that it sees any change before or during the read.
        if (!nodes.served().get().isProvenBy(origin.stat())) {
            throw new IOException("The cache stopped serving " + location + ", and the origin's copy has changed or can't be proven the same");
        }
        countDirect(length);
    }
}

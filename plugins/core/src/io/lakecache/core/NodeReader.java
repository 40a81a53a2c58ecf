package io.lakecache.core;

import java.io.IOException;
import java.net.ProtocolException;
import java.time.Instant;
import java.util.Arrays;
import java.util.Optional;

import static io.lakecache.core.Figure.FAILED_REQUESTS;
import static io.lakecache.core.Figure.FETCHED_BYTES;
import static io.lakecache.core.Figure.HIT_BYTES;
import static io.lakecache.core.Figure.MISS_BYTES;
import static io.lakecache.core.Figure.ORIGIN_TIME;
import static io.lakecache.core.Figure.PEER_BYTES;
import static io.lakecache.core.Figure.READ_TIME;
import static io.lakecache.core.Figure.REQUESTS;
import static io.lakecache.core.Figure.UNCOUNTED_BYTES;
import static io.lakecache.core.Text.percentEncode;
import static java.lang.Math.max;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MINUTES;

/**
 * Reads ranges of one version of one file from nodes, for one thread at a time. The request is written once, and
 * after that only its range changes, so a read allocates nothing.
 */
final class NodeReader
        implements Endpoint.Request
{
    // The counts that follow the file's bytes, in their order
    private static final Figure[] TALLY = {HIT_BYTES, PEER_BYTES, MISS_BYTES, FETCHED_BYTES, READ_TIME, ORIGIN_TIME};
    private static final long SIGNATURE_LIFE_NANOS = MINUTES.toNanos(5);
    // Two numbers of 19 digits, a dash and two line ends
    private static final int MAX_RANGE_BYTES = 43;

    private final Key key;
    private final String path;
    private final Version wanted;
    private final ReadContext context;
    private final Figures figures;

    private Optional<ServedVersion> served = Optional.empty();
    private boolean refused;

    private Endpoint requestNode; // null when the request must be written anew
    private long requestNanos;
    private byte[] request;
    private int rangeStart;
    private int requestLength;

    NodeReader(Key key, String path, Version wanted, ReadContext context)
    {
        this.key = key;
        this.path = path;
        this.wanted = wanted;
        this.context = context;
        this.figures = context.figures();
    }

    Optional<ServedVersion> served()
    {
        return served;
    }

    /**
     * Returns how many bytes the node gave, which is fewer than asked for if it is down, fails or refuses. After one
     * refusal no node is asked again: the origin has the last word on a file that is missing, changed or forbidden.
     */
    int read(Endpoint node, long position, byte[] buffer, int offset, int length)
    {
        if (refused || !node.isUp()) {
            return 0;
        }
        prepare(node, position, position + length - 1);
        figures.add(REQUESTS, 1);
        Connection connection = null;
        int done = 0;
        try {
            connection = node.send(this);
            if (connection.status() != 206 || !connection.contentRangeIs(position, position + length - 1, wanted.length)) {
                noteRefusal(node, connection);
                return 0;
            }
            long tallyBytes = checkHeaders(connection, length);
            while (done < length) {
                done += connection.read(buffer, offset + done, length - done);
            }
            readTally(connection, tallyBytes, length);
            node.release(connection);
        }
        catch (IOException e) {
            if (connection != null) {
                connection.close();
            }
            node.failed(e);
            figures.add(FAILED_REQUESTS, 1);
            figures.add(UNCOUNTED_BYTES, done);
        }
        return done;
    }

    @Override
    public void sendOn(Connection connection)
            throws IOException
    {
        connection.exchange(request, requestLength);
    }

    private void prepare(Endpoint node, long first, long last)
    {
        if (node != requestNode || System.nanoTime() - requestNanos > SIGNATURE_LIFE_NANOS) {
            String target = "/" + percentEncode(path);
            byte[] head = ("GET " + target + " HTTP/1.1\r\nHost: " + node.host() + "\r\n" +
                    key.sign(node.host(), target, Instant.now()) +
                    context.headers(path) +
                    served.map(ServedVersion::headers).orElseGet(wanted::headers) +
                    "X-Tally: true\r\nRange: bytes=").getBytes(UTF_8);
            request = Arrays.copyOf(head, head.length + MAX_RANGE_BYTES);
            rangeStart = head.length;
            requestNode = node;
            requestNanos = System.nanoTime();
        }
        requestLength = rangeStart;
        append(first);
        append("-");
        append(last);
        append("\r\n\r\n");
    }

    private void append(long number)
    {
        if (number >= 10) {
            append(number / 10);
        }
        request[requestLength++] = (byte) ('0' + number % 10);
    }

    private void append(String ascii)
    {
        for (int i = 0; i < ascii.length(); i++) {
            request[requestLength++] = (byte) ascii.charAt(i);
        }
    }

    private void noteRefusal(Endpoint node, Connection connection)
            throws IOException
    {
        int status = connection.status();
        // These say that the file is not as the engine last saw it, which is no news to an operator.
        if (status != 206 && status != 412 && status != 416) {
            node.refused(status, status >= 400 ? connection.readText() : "");
        }
        connection.close();
        refused = true;
        figures.add(FAILED_REQUESTS, 1);
    }

    // Returns how many bytes follow the file's.
    private long checkHeaders(Connection connection, int length)
            throws ProtocolException
    {
        long tallyBytes = max(connection.number("X-Tally"), 0);
        if (connection.number("Content-Length") != length + tallyBytes || (tallyBytes > 0 && tallyBytes < TALLY.length * Long.BYTES)) {
            throw new ProtocolException("The answer's length doesn't fit its range");
        }
        if (!served.isPresent()) {
            served = Optional.of(new ServedVersion(connection, wanted.length));
            requestNode = null;
        }
        else if (!connection.headerIs("ETag", served.get().etag)) {
            throw new ProtocolException("The answer is not of the version that the request named");
        }
        return tallyBytes;
    }

    private void readTally(Connection connection, long tallyBytes, int length)
            throws IOException
    {
        if (tallyBytes == 0) {
            figures.add(UNCOUNTED_BYTES, length);
            return;
        }
        for (Figure figure : TALLY) {
            figures.add(figure, connection.readLong());
        }
        for (long i = TALLY.length * Long.BYTES; i < tallyBytes; i++) {
            connection.readByte(); // a later release's counts
        }
    }
}

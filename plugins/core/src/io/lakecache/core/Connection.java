package io.lakecache.core;

import java.io.ByteArrayOutputStream;
import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.ProtocolException;
import java.net.Socket;

import static java.lang.Math.min;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

/**
 * One HTTP/1.1 connection, for one thread at a time. The JDK's clients allocate for every header, and Java 8's has no
 * pool of its own to size or to empty. Here a request and its answer allocate nothing, unless text is asked for.
 *
 * <p>An answer's headers can be looked at until its body is read.
 */
final class Connection
        implements Closeable
{
    private static final int MAX_HEAD_BYTES = 32 << 10;
    private static final int MAX_TEXT_BYTES = 64 << 20;

    private final Socket transport;
    private final InputStream in;
    private final OutputStream out;
    private final long openedNanos = System.nanoTime();

    // The head is [0, headEnd), and the bytes not yet taken are [next, end).
    private final byte[] buffer = new byte[MAX_HEAD_BYTES];
    private int headEnd;
    private int next;
    private int end;
    private boolean lastAnswer;

    /**
     * @param socket the transport itself, or TLS on top of it
     */
    Connection(Socket transport, Socket socket)
            throws IOException
    {
        this.transport = transport;
        this.in = socket.getInputStream();
        this.out = socket.getOutputStream();
    }

    /**
     * Sends a request, and reads the head of the answer.
     */
    void exchange(byte[] request, int length)
            throws IOException
    {
        out.write(request, 0, length);
        end = 0;
        for (headEnd = 4; !endsHead(headEnd); headEnd++) {
            if (headEnd == buffer.length) {
                throw new ProtocolException("The answer's headers are too long");
            }
        }
        next = headEnd;
        if (!hasAt(0, "HTTP/1.")) {
            throw new ProtocolException("The answer is not HTTP");
        }
        lastAnswer = headerIs("Connection", "close");
    }

    int status()
    {
        return (int) numberAt("HTTP/1.1 ".length());
    }

    /**
     * Returns a header as a whole number, or -1.
     */
    long number(String name)
    {
        int value = find(name);
        return value < 0 ? -1 : numberAt(value);
    }

    /**
     * Returns a header, or the empty string.
     */
    String header(String name)
    {
        int value = find(name);
        return value < 0 ? "" : new String(buffer, value, indexOf('\r', value) - value, ISO_8859_1);
    }

    boolean headerIs(String name, String expected)
    {
        int value = find(name);
        return value >= 0 && hasAt(value, expected) && buffer[value + expected.length()] == '\r';
    }

    boolean contentRangeIs(long first, long last, long fileLength)
    {
        int value = find("Content-Range");
        return value >= 0 &&
                numberAt(indexOf(' ', value) + 1) == first &&
                numberAt(indexOf('-', value) + 1) == last &&
                numberAt(indexOf('/', value) + 1) == fileLength;
    }

    /**
     * Reads at least one byte of the body.
     */
    int read(byte[] target, int offset, int length)
            throws IOException
    {
        if (next == end) {
            return receive(target, offset, length);
        }
        int taken = min(length, end - next);
        System.arraycopy(buffer, next, target, offset, taken);
        next += taken;
        return taken;
    }

    int readByte()
            throws IOException
    {
        if (next == end) {
            end = receive(buffer, 0, buffer.length);
            next = 0;
        }
        return buffer[next++] & 0xFF;
    }

    long readLong()
            throws IOException
    {
        long value = 0;
        for (int i = 0; i < Long.BYTES; i++) {
            value = value << 8 | readByte();
        }
        return value;
    }

    /**
     * Reads the whole body.
     */
    String readText()
            throws IOException
    {
        ByteArrayOutputStream body = new ByteArrayOutputStream();
        if (headerIs("Transfer-Encoding", "chunked")) {
            for (long size = readChunkSize(); size > 0; size = readChunkSize()) {
                copy(size, body);
                readLine();
            }
            readLine();
        }
        else {
            copy(number("Content-Length"), body);
        }
        return new String(body.toByteArray(), UTF_8);
    }

    boolean isReusable(long maxAgeNanos)
    {
        return !lastAnswer && next == end && System.nanoTime() - openedNanos < maxAgeNanos;
    }

    /**
     * Any thread may call this, and it never waits: it goes past TLS, whose farewell a frozen peer could hold up.
     */
    @Override
    public void close()
    {
        try {
            transport.close();
        }
        catch (IOException ignored) {
            // nothing was left to send
        }
    }

    private boolean endsHead(int position)
            throws IOException
    {
        while (end < position) {
            end += receive(buffer, end, buffer.length - end);
        }
        return buffer[position - 1] == '\n' && buffer[position - 2] == '\r' && buffer[position - 3] == '\n';
    }

    private int receive(byte[] target, int offset, int length)
            throws IOException
    {
        int received = in.read(target, offset, length);
        if (received < 0) {
            throw new EOFException("The connection closed before the answer was whole");
        }
        return received;
    }

    private int find(String name)
    {
        for (int line = indexOf('\n', 0) + 1; line < headEnd; line = indexOf('\n', line) + 1) {
            if (hasAt(line, name) && buffer[line + name.length()] == ':') {
                int value = line + name.length() + 1;
                while (buffer[value] == ' ') {
                    value++;
                }
                return value;
            }
        }
        return -1;
    }

    // Ignores letter case. Some of the head is left after a match.
    private boolean hasAt(int position, String text)
    {
        if (position + text.length() >= headEnd) {
            return false;
        }
        for (int i = 0; i < text.length(); i++) {
            if (Character.toLowerCase((char) (buffer[position + i] & 0xFF)) != Character.toLowerCase(text.charAt(i))) {
                return false;
            }
        }
        return true;
    }

    private int indexOf(char wanted, int from)
    {
        int position = from;
        while (position < headEnd && buffer[position] != wanted) {
            position++;
        }
        return position;
    }

    private long numberAt(int from)
    {
        long value = 0;
        int position = from;
        while (position < headEnd && buffer[position] >= '0' && buffer[position] <= '9') {
            value = value * 10 + buffer[position++] - '0';
        }
        return position == from || position - from > 18 ? -1 : value;
    }

    private void copy(long size, ByteArrayOutputStream body)
            throws IOException
    {
        if (size < 0 || size > MAX_TEXT_BYTES - body.size()) {
            throw new ProtocolException("The answer's length is missing, or over 64 MiB");
        }
        byte[] piece = new byte[(int) min(size, 8192)];
        for (long left = size; left > 0; ) {
            int length = read(piece, 0, (int) min(left, piece.length));
            body.write(piece, 0, length);
            left -= length;
        }
    }

    private long readChunkSize()
            throws IOException
    {
        String line = readLine();
        if (!line.matches("\\p{XDigit}{1,8}")) {
            throw new ProtocolException("A chunk of the answer has no size");
        }
        return Long.parseLong(line, 16);
    }

    private String readLine()
            throws IOException
    {
        StringBuilder line = new StringBuilder();
        for (int c = readByte(); c != '\n' && line.length() < MAX_HEAD_BYTES; c = readByte()) {
            line.append((char) c);
        }
        return line.toString().trim();
    }
}

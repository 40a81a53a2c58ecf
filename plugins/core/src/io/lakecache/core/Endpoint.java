package io.lakecache.core;

import java.io.Closeable;
import java.io.IOException;
import java.net.SocketTimeoutException;
import java.net.URI;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.logging.Level;
import java.util.logging.Logger;

import static java.lang.Math.min;
import static java.util.concurrent.TimeUnit.MINUTES;
import static java.util.concurrent.TimeUnit.SECONDS;

/**
 * A node or a router: its idle connections, and whether it is up. Any failure takes it down, and only a call in the
 * background brings it back, so no query waits for a server that is known to have failed.
 */
final class Endpoint
        implements Closeable
{
    private static final Logger log = Logger.getLogger(Endpoint.class.getName());

    private static final int MAX_IDLE_CONNECTIONS = 128;
    // Behind a Kubernetes Service, a connection made while the machine's own node was down leads to another.
    private static final long MAX_CONNECTION_AGE_NANOS = SECONDS.toNanos(30);

    private final URI url;
    private final Dialer dialer;
    private final Level logLevel;
    private final AtomicBoolean up = new AtomicBoolean(true);
    private final AtomicLong quietUntilNanos = new AtomicLong(System.nanoTime());

    // Guarded by this. The most recently used comes first.
    private final Deque<Connection> idle = new ArrayDeque<>();
    private boolean closed;

    Endpoint(URI url, Dialer dialer, Level logLevel)
    {
        this.url = url;
        this.dialer = dialer;
        this.logLevel = logLevel;
    }

    String host()
    {
        return url.getRawAuthority();
    }

    boolean isUp()
    {
        return up.get();
    }

    /**
     * Returns a connection on which the request has been answered. The caller releases it once it has read the whole
     * body, and otherwise closes it.
     */
    Connection send(Request request)
            throws IOException
    {
        Connection used = takeIdle();
        if (used != null) {
            try {
                return send(request, used);
            }
            catch (SocketTimeoutException e) {
                throw e;
            }
            catch (IOException e) {
                closeIdle(); // the server has restarted, or has closed its idle connections
            }
        }
        return send(request, dialer.dial(url));
    }

    synchronized void release(Connection connection)
    {
        if (!closed && idle.size() < MAX_IDLE_CONNECTIONS && connection.isReusable(MAX_CONNECTION_AGE_NANOS)) {
            idle.addFirst(connection);
        }
        else {
            connection.close();
        }
        while (!idle.isEmpty() && !idle.getLast().isReusable(MAX_CONNECTION_AGE_NANOS)) {
            idle.removeLast().close();
        }
    }

    void answered()
    {
        if (!up.getAndSet(true)) {
            log.log(logLevel, "lakecache at " + url + " answers again");
        }
    }

    void failed(IOException cause)
    {
        closeIdle();
        if (up.getAndSet(false)) {
            log.log(logLevel, "Going on without lakecache at " + url + " until it answers: " + cause);
        }
    }

    /**
     * Logs a refusal, once a minute at most.
     */
    void refused(int status, String body)
    {
        long now = System.nanoTime();
        long quietUntil = quietUntilNanos.get();
        if (now - quietUntil >= 0 && quietUntilNanos.compareAndSet(quietUntil, now + MINUTES.toNanos(1))) {
            log.log(logLevel, "lakecache at " + url + " answered " + status + ": " + body.substring(0, min(body.length(), 500)).replaceAll("\\p{Cntrl}", " "));
        }
    }

    @Override
    public synchronized void close()
    {
        closed = true;
        closeIdle();
    }

    private static Connection send(Request request, Connection connection)
            throws IOException
    {
        try {
            request.sendOn(connection);
            return connection;
        }
        catch (IOException e) {
            connection.close();
            throw e;
        }
    }

    private synchronized Connection takeIdle()
    {
        while (!idle.isEmpty() && !idle.getFirst().isReusable(MAX_CONNECTION_AGE_NANOS)) {
            idle.removeFirst().close();
        }
        return idle.pollFirst();
    }

    private synchronized void closeIdle()
    {
        idle.forEach(Connection::close);
        idle.clear();
    }

    /**
     * A request that is safe to send twice.
     */
    interface Request
    {
        void sendOn(Connection connection)
                throws IOException;
    }
}

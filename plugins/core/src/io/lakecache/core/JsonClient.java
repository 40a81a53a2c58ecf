package io.lakecache.core;

import java.io.IOException;
import java.net.ProtocolException;
import java.net.SocketTimeoutException;
import java.util.Optional;
import java.util.concurrent.Future;
import java.util.concurrent.ScheduledExecutorService;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

/**
 * Makes the JSON calls to nodes and routers, and tells the endpoint how each went. A call that fails or is refused
 * returns nothing.
 */
final class JsonClient
{
    private final Key key;
    private final int timeoutMillis;
    private final ScheduledExecutorService timer;

    JsonClient(Key key, int timeoutMillis, ScheduledExecutorService timer)
    {
        this.key = key;
        this.timeoutMillis = timeoutMillis;
        this.timer = timer;
    }

    Optional<Json> get(Endpoint endpoint, String target)
    {
        return call(endpoint, "GET " + target, "");
    }

    Optional<Json> post(Endpoint endpoint, String target, String body)
    {
        return call(endpoint, "POST " + target, body);
    }

    private Optional<Json> call(Endpoint endpoint, String methodAndTarget, String body)
    {
        String length = body.isEmpty() ? "" : "Content-Type: application/json\r\nContent-Length: " + body.getBytes(UTF_8).length + "\r\n";
        byte[] request = (methodAndTarget + " HTTP/1.1\r\nHost: " + endpoint.host() + "\r\n" + key.bearer() + length + "\r\n" + body).getBytes(UTF_8);
        Connection connection = null;
        try {
            connection = endpoint.send(chosen -> exchange(chosen, request));
            int status = connection.status();
            String answer = connection.readText();
            Optional<Json> result = status == 200 ? Optional.of(parse(answer)) : Optional.empty();
            endpoint.release(connection);
            endpoint.answered();
            if (status != 200) {
                endpoint.refused(status, answer);
            }
            return result;
        }
        catch (IOException e) {
            if (connection != null) {
                connection.close();
            }
            endpoint.failed(e);
            return Optional.empty();
        }
    }

    // A socket's timeout doesn't cover writing, and a large request to a frozen router would block for good.
    private void exchange(Connection connection, byte[] request)
            throws IOException
    {
        long startNanos = System.nanoTime();
        Future<?> deadline = timer.schedule(connection::close, timeoutMillis, MILLISECONDS);
        try {
            connection.exchange(request, request.length);
        }
        catch (IOException e) {
            throw System.nanoTime() - startNanos < MILLISECONDS.toNanos(timeoutMillis) ? e : new SocketTimeoutException("No answer in " + timeoutMillis + " ms");
        }
        finally {
            deadline.cancel(false);
        }
    }

    private static Json parse(String answer)
            throws ProtocolException
    {
        try {
            return Json.parse(answer);
        }
        catch (IllegalArgumentException e) {
            throw new ProtocolException(e.getMessage());
        }
    }
}

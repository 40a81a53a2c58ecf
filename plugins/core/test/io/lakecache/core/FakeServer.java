package io.lakecache.core;

import java.io.BufferedReader;
import java.io.Closeable;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.BooleanSupplier;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.SECONDS;
import static org.junit.jupiter.api.Assertions.assertTrue;

/**
 * An HTTP server on loopback that can fail in any way. The tests in test/plugins run the real nodes and routers.
 */
abstract class FakeServer
        implements Closeable
{
    final List<Socket> connections = new CopyOnWriteArrayList<>();
    private final ServerSocket listener;

    FakeServer()
    {
        try {
            listener = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
        }
        catch (IOException e) {
            throw new UncheckedIOException(e);
        }
        inBackground(() -> {
            while (true) {
                Socket connection = listener.accept();
                connections.add(connection);
                inBackground(() -> serve(connection));
            }
        });
    }

    /**
     * @param request the headers, and also "target" and "body"
     * @throws IOException to close the connection
     */
    abstract void answer(Map<String, String> request, OutputStream out)
            throws IOException;

    String address()
    {
        return "127.0.0.1:" + listener.getLocalPort();
    }

    void dropConnections()
            throws IOException
    {
        for (Socket connection : connections) {
            connection.close();
        }
    }

    @Override
    public void close()
            throws IOException
    {
        listener.close();
        dropConnections();
    }

    static void sendText(OutputStream out, int status, String text)
            throws IOException
    {
        out.write(("HTTP/1.1 " + status + " X\r\nContent-Length: " + text.getBytes(UTF_8).length + "\r\n\r\n" + text).getBytes(UTF_8));
    }

    static void await(String what, BooleanSupplier condition)
            throws InterruptedException
    {
        for (long start = System.nanoTime(); !condition.getAsBoolean(); Thread.sleep(10)) {
            assertTrue(System.nanoTime() - start < SECONDS.toNanos(60), "waited a minute until " + what);
        }
    }

    private void serve(Socket connection)
            throws IOException
    {
        try (connection) {
            connection.setTcpNoDelay(true);
            BufferedReader in = new BufferedReader(new InputStreamReader(connection.getInputStream(), ISO_8859_1));
            for (String first = in.readLine(); first != null; first = in.readLine()) {
                Map<String, String> request = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
                request.put("target", first.split(" ")[1]);
                for (String line = in.readLine(); !line.isEmpty(); line = in.readLine()) {
                    request.put(line.split(": ", 2)[0], new String(line.split(": ", 2)[1].getBytes(ISO_8859_1), UTF_8));
                }
                byte[] body = new byte[Integer.parseInt(request.getOrDefault("Content-Length", "0"))];
                for (int i = 0; i < body.length; i++) {
                    body[i] = (byte) in.read();
                }
                request.put("body", new String(body, UTF_8));
                answer(request, connection.getOutputStream());
            }
        }
    }

    private static void inBackground(Work work)
    {
        Threads.daemons("fake-server").newThread(() -> {
            try {
                work.run();
            }
            catch (IOException ignored) {
                // the socket has closed
            }
        }).start();
    }

    private interface Work
    {
        void run()
                throws IOException;
    }
}

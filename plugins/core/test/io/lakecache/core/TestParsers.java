package io.lakecache.core;

import org.junit.jupiter.api.Test;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.Socket;
import java.util.Random;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

final class TestParsers
{
    private static final String JSON = "{\"a\": [1.5e-3, true, null, {\"b\": \"\\u00e9\\n\\\"\"}], \"c\": {}}\n";
    private static final String ANSWER = "HTTP/1.1 206 X\r\nETag:  \"v\"\r\ncontent-range: bytes 1-22/333\r\nTransfer-Encoding: chunked\r\n\r\n" +
            "2\r\nab\r\nA\r\n0123456789\r\n0\r\n\r\n";

    @Test
    void json()
    {
        assertEquals("é\n\"", Json.parse(JSON).get("a").elements().get(3).get("b").text());
        assertEquals("", Json.parse(JSON).get("missing").get("too").text());
        assertEquals("\0\"\\é😀", Json.parse(Json.quote("\0\"\\é😀")).text());
        for (String bad : new String[] {"", "[1,]", "[1 2]", "{\"a\"}", "\"\\x\"", "{} {}", "<html>", "[".repeat(100_000)}) {
            assertThrows(IllegalArgumentException.class, () -> Json.parse(bad));
        }
    }

    @Test
    void answer()
            throws IOException
    {
        Connection connection = receive(ANSWER);
        assertEquals(206, connection.status());
        assertEquals("\"v\"", connection.header("etag"));
        assertEquals(-1, connection.number("Content-Length"));
        assertTrue(connection.contentRangeIs(1, 22, 333));
        assertEquals("ab0123456789", connection.readText());
        assertTrue(connection.isReusable(Long.MAX_VALUE));
        assertThrows(IOException.class, () -> receive("HTTP/1.1 200 OK\r\nX: " + "x".repeat(40_000) + "\r\n\r\n"));
    }

    // Any other exception would fail a query, where the plug-in should go round the server.
    @Test
    void damagedInputIsReadOrRefused()
    {
        Random random = new Random(1);
        int refusals = 0;
        for (int i = 0; i < 10_000; i++) {
            try {
                Json.parse(damage(JSON, random));
            }
            catch (IllegalArgumentException e) {
                refusals++;
            }
            try {
                Connection connection = receive(damage(ANSWER, random));
                connection.status();
                connection.header("ETag");
                connection.contentRangeIs(1, 22, 333);
                connection.readText();
            }
            catch (IOException e) {
                refusals++;
            }
        }
        assertTrue(refusals > 5_000 && refusals < 20_000, refusals + " refusals");
    }

    @Test
    void partitionOfALocation()
    {
        assertEquals("day=2024-01-31/id_bucket=3", ReadContext.partitionIn("s3://lake/env=prod/orders/data/Ab1x/day=2024-01-31/id_bucket=3/a=b.parquet"));
        assertEquals("", ReadContext.partitionIn("s3://lake/env=prod/orders/data/0.parquet"));
    }

    private static String damage(String text, Random random)
    {
        StringBuilder damaged = new StringBuilder(text);
        for (int i = random.nextInt(3); i >= 0; i--) {
            int at = random.nextInt(damaged.length());
            damaged.replace(at, at + random.nextInt(8), String.valueOf(text.charAt(random.nextInt(text.length()))));
        }
        return damaged.toString();
    }

    private static Connection receive(String answer)
            throws IOException
    {
        Socket socket = new Socket()
        {
            @Override
            public InputStream getInputStream()
            {
                return new ByteArrayInputStream(answer.getBytes(ISO_8859_1));
            }

            @Override
            public OutputStream getOutputStream()
            {
                return OutputStream.nullOutputStream();
            }
        };
        Connection connection = new Connection(socket, socket);
        connection.exchange(new byte[0], 0);
        return connection;
    }
}

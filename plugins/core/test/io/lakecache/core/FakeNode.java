package io.lakecache.core;

import java.io.IOException;
import java.io.OutputStream;
import java.net.URLDecoder;
import java.nio.ByteBuffer;
import java.time.Instant;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.time.ZoneOffset.UTC;
import static java.time.format.DateTimeFormatter.RFC_1123_DATE_TIME;
import static java.util.stream.Collectors.joining;

/**
 * Serves one content under every path.
 */
final class FakeNode
        extends FakeServer
{
    static final String MOUNTS = "[{\"name\":\"lake\",\"uri\":\"s3://bucket\"},{\"name\":\"warehouse\",\"uri\":\"hdfs://nn:8020/warehouse\"}]";

    enum Fault
    {
        NONE, DIES_HALFWAY, FREEZES_HALFWAY, REFUSES, SHIFTS_RANGE, SENDS_NO_TALLY
    }

    final String id;
    final Set<String> workers = ConcurrentHashMap.newKeySet();
    private final ConcurrentLinkedQueue<Map<String, String>> reads = new ConcurrentLinkedQueue<>();

    volatile String answersAs;
    volatile byte[] content;
    volatile String etag = "\"v1\"";
    volatile long modifiedMillis = 1_700_000_000_250L;
    volatile boolean exactTime;
    volatile Fault fault = Fault.NONE;

    FakeNode(String id, byte[] content)
    {
        this.id = id;
        this.answersAs = id;
        this.content = content;
    }

    List<Map<String, String>> reads()
    {
        return List.copyOf(reads);
    }

    @Override
    void answer(Map<String, String> request, OutputStream out)
            throws IOException
    {
        String target = request.get("target");
        if (target.startsWith(Cluster.CHECK_IN)) {
            if (target.contains("=")) {
                workers.add(URLDecoder.decode(target.split("=", 2)[1], UTF_8));
            }
            String present = workers.stream().map(Json::quote).collect(joining(","));
            sendText(out, 200, "{\"id\":\"" + answersAs + "\",\"workers\":[" + present + "],\"mounts\":" + MOUNTS + "}");
            return;
        }
        reads.add(request);
        if (fault == Fault.REFUSES) {
            sendText(out, 403, "no");
            return;
        }
        String[] range = request.get("Range").split("[=-]");
        int shift = fault == Fault.SHIFTS_RANGE ? 1 : 0;
        sendRange(out, Integer.parseInt(range[1]) + shift, Math.min(Integer.parseInt(range[2]) + shift, content.length - 1));
    }

    private void sendRange(OutputStream out, int first, int last)
            throws IOException
    {
        int length = last - first + 1;
        int tallyBytes = fault == Fault.SENDS_NO_TALLY ? 0 : 56; // one count more than this release knows
        out.write(("HTTP/1.1 206 Partial Content\r\netag: " + etag +
                "\r\nLast-Modified: " + RFC_1123_DATE_TIME.format(Instant.ofEpochMilli(modifiedMillis).atZone(UTC)) +
                (exactTime ? "\r\nX-Version-Mtime: " + modifiedMillis : "") +
                (tallyBytes > 0 ? "\r\nX-Tally: " + tallyBytes : "") +
                "\r\nContent-Range: bytes " + first + "-" + last + "/" + content.length +
                "\r\nContent-Length: " + (length + tallyBytes) + "\r\n\r\n").getBytes(UTF_8));
        if (fault == Fault.DIES_HALFWAY || fault == Fault.FREEZES_HALFWAY) {
            out.write(content, first, length / 2);
            if (fault == Fault.DIES_HALFWAY) {
                throw new IOException("died");
            }
            return;
        }
        out.write(content, first, length);
        out.write(ByteBuffer.allocate(56).putLong(length - 3).putLong(1).putLong(2).putLong(3).putLong(5).putLong(4).array(), 0, tallyBytes);
    }
}

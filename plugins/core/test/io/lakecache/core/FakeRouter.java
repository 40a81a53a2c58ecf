package io.lakecache.core;

import java.io.IOException;
import java.io.OutputStream;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;

/**
 * Prefers the first four nodes, in order, for every section: the worst that a ring could do.
 */
final class FakeRouter
        extends FakeServer
{
    final AtomicInteger placements = new AtomicInteger();

    volatile List<FakeNode> nodes;
    volatile String mounts = FakeNode.MOUNTS;
    volatile boolean frozen;

    FakeRouter(List<FakeNode> nodes)
    {
        this.nodes = nodes;
    }

    @Override
    void answer(Map<String, String> request, OutputStream out)
            throws IOException
    {
        String answer = "\"mounts\":" + mounts;
        if (request.get("target").equals("/v1/place")) {
            placements.incrementAndGet();
            int choices = request.get("body").contains("\"choices\":1") ? 1 : 4;
            String placement = nodes.stream().limit(choices).map(node -> Json.quote(node.id)).collect(joining(",", "{\"preferred\":[", "],\"cacheHere\":true}"));
            int splits = Json.parse(request.get("body")).get("splits").elements().size();
            answer = IntStream.range(0, splits).mapToObj(i -> placement).collect(joining(",", "\"placements\":[", "]"));
        }
        if (frozen) {
            return;
        }
        String members = nodes.stream()
                .map(node -> "{\"id\":\"" + node.id + "\",\"host\":\"machine-" + node.id + "\",\"http\":\"" + node.address() + "\",\"weight\":1}")
                .collect(joining(", ", "{\"nodes\": [", "], "));
        out.write(("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunk(members) + chunk(answer + "}\n") + chunk("")).getBytes(UTF_8));
    }

    private static String chunk(String text)
    {
        return Integer.toHexString(text.length()) + "\r\n" + text + "\r\n";
    }
}

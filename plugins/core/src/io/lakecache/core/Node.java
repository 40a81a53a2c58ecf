package io.lakecache.core;

import java.util.List;

import static java.util.stream.Collectors.toList;

/**
 * A live cache node, as the router describes it.
 */
final class Node
{
    final String id;
    /** The name of its machine. */
    final String host;
    /** Its S3 port, as HOST:PORT. */
    final String address;

    private Node(Json node)
    {
        id = node.get("id").text();
        host = node.get("host").text();
        address = node.get("http").text();
    }

    static List<Node> listOf(Json nodes)
    {
        return nodes.elements().stream().map(Node::new).collect(toList());
    }
}

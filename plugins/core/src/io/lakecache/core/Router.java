package io.lakecache.core;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.StringJoiner;

import static java.lang.Math.min;
import static java.util.Collections.emptyList;
import static java.util.Collections.emptySet;
import static java.util.stream.Collectors.toList;

/**
 * Asks the router which nodes prefer some sections, and turns the answer into the engine's own addresses. An answer
 * leaves out the sections that are not mounted, and is empty while there is no router.
 */
public final class Router
{
    // Within the router's limit of 32 MiB, even if every path has the 4 KiB that it may
    private static final int MAX_SECTIONS_PER_CALL = 5_000;

    private final Cluster cluster;
    private final Neighbours neighbours;

    Router(Cluster cluster)
    {
        this.cluster = cluster;
        this.neighbours = new Neighbours(cluster);
    }

    /**
     * Returns the names under which a Hadoop scheduler may know the machine of each section's first choice.
     */
    public Map<Section, List<String>> hosts(Collection<Section> sections)
    {
        Map<String, Node> nodes = new HashMap<>();
        Map<Section, List<String>> choices = ask(sections, 1, nodes);
        Map<String, List<String>> checkedIn = neighbours.checkedIn(nodes.values(), emptySet());
        Map<Section, List<String>> hosts = new HashMap<>();
        choices.forEach((section, ids) -> {
            Set<String> names = new LinkedHashSet<>();
            ids.stream().filter(nodes::containsKey).forEach(id -> {
                names.add(nodes.get(id).host);
                checkedIn.get(id).stream().map(Neighbours::hostOf).forEach(names::add);
            });
            hosts.put(section, new ArrayList<>(names));
        });
        return hosts;
    }

    /**
     * Returns those of the workers that sit beside each section's preferred nodes, best first.
     */
    Map<Section, List<String>> preferredWorkers(Collection<Section> sections, Set<String> workers)
    {
        Map<String, Node> nodes = new HashMap<>();
        Map<Section, List<String>> choices = ask(sections, 4, nodes);
        Map<String, List<String>> beside = neighbours.workersBeside(nodes.values(), workers);
        choices.replaceAll((section, ids) -> ids.stream().flatMap(id -> beside.getOrDefault(id, emptyList()).stream()).collect(toList()));
        return choices;
    }

    // Returns node IDs, and puts the live nodes in the map.
    private Map<Section, List<String>> ask(Collection<Section> sections, int choices, Map<String, Node> nodes)
    {
        Mounts mounts = cluster.mounts();
        Map<Section, String> paths = new LinkedHashMap<>();
        sections.forEach(section -> paths.computeIfAbsent(section, key -> mounts.resolve(key.location).orElse(null)));
        List<Section> mounted = new ArrayList<>(paths.keySet());

        Map<Section, List<String>> preferred = new HashMap<>();
        for (int start = 0; start < mounted.size(); start += MAX_SECTIONS_PER_CALL) {
            List<Section> batch = mounted.subList(start, min(start + MAX_SECTIONS_PER_CALL, mounted.size()));
            StringJoiner request = new StringJoiner(",", "{\"choices\":" + choices + ",\"splits\":[", "]}");
            batch.forEach(section -> request.add("{\"path\":" + Json.quote(paths.get(section)) + ",\"offset\":" + section.index * Section.BYTES + "}"));

            Optional<Json> answer = cluster.postToRouter("/v1/place", request.toString());
            if (!answer.isPresent() || answer.get().get("placements").elements().size() != batch.size()) {
                break;
            }
            Node.listOf(answer.get().get("nodes")).forEach(node -> nodes.put(node.id, node));
            for (int i = 0; i < batch.size(); i++) {
                Json placement = answer.get().get("placements").elements().get(i);
                preferred.put(batch.get(i), placement.get("preferred").elements().stream().map(Json::text).collect(toList()));
            }
        }
        return preferred;
    }
}

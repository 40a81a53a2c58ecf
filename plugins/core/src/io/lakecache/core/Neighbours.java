package io.lakecache.core;

import java.util.Collection;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeoutException;

import static java.util.Collections.emptyList;
import static java.util.Collections.emptyMap;
import static java.util.Collections.emptySet;
import static java.util.concurrent.CompletableFuture.allOf;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.runAsync;
import static java.util.concurrent.TimeUnit.SECONDS;
import static java.util.stream.Collectors.toList;
import static java.util.stream.Collectors.toSet;

/**
 * Knows which workers sit beside which node. Addresses don't tell on Kubernetes, where each has its pod's. So every
 * worker checks in at the node that it reads from, and this asks the nodes who has.
 */
final class Neighbours
{
    private static final long SURVEY_PERIOD_NANOS = SECONDS.toNanos(5);
    private static final int MAX_ABSENT_NODES = 1_000;

    private final Cluster cluster;
    private final Executor executor = Threads.pool("lakecache-survey", 16);
    private final Map<String, List<String>> workersByNode = new ConcurrentHashMap<>();

    // Guarded by this
    private Set<String> surveyedNodes = emptySet();
    private Set<String> surveyedWorkers = emptySet();
    private long surveyedNanos;
    private CompletableFuture<?> survey = completedFuture(null);

    Neighbours(Cluster cluster)
    {
        this.cluster = cluster;
    }

    /**
     * Returns the given workers by node ID. At a node where none has checked in, they are matched by host.
     */
    Map<String, List<String>> workersBeside(Collection<Node> nodes, Set<String> workers)
    {
        Map<String, List<String>> checkedIn = checkedIn(nodes, workers);
        Map<String, List<String>> beside = new HashMap<>();
        for (Node node : nodes) {
            List<String> found = checkedIn.get(node.id).stream().filter(workers::contains).collect(toList());
            if (found.isEmpty()) {
                found = workers.stream()
                        .filter(worker -> hostOf(worker).equalsIgnoreCase(node.host) || hostOf(worker).equals(hostOf(node.address)))
                        .sorted()
                        .collect(toList());
            }
            beside.put(node.id, found);
        }
        return beside;
    }

    /**
     * Returns who has checked in at each node, from any engine. It waits, briefly, only if the nodes or the engine's
     * workers have changed.
     */
    Map<String, List<String>> checkedIn(Collection<Node> nodes, Set<String> workers)
    {
        if (nodes.isEmpty()) {
            return emptyMap();
        }
        refresh(nodes, workers);
        Map<String, List<String>> result = new HashMap<>();
        nodes.forEach(node -> result.put(node.id, workersByNode.getOrDefault(node.id, emptyList())));
        return result;
    }

    static String hostOf(String address)
    {
        return address.replaceFirst("^(\\[.*]|[^:]*):\\d+$", "$1");
    }

    private synchronized void refresh(Collection<Node> nodes, Set<String> workers)
    {
        Set<String> ids = nodes.stream().map(node -> node.id).collect(toSet());
        boolean changed = !ids.equals(surveyedNodes) || !workers.equals(surveyedWorkers);
        if (!changed && (!survey.isDone() || System.nanoTime() - surveyedNanos < SURVEY_PERIOD_NANOS)) {
            return;
        }
        surveyedNodes = ids;
        surveyedWorkers = new HashSet<>(workers);
        surveyedNanos = System.nanoTime();
        if (workersByNode.size() > ids.size() + MAX_ABSENT_NODES) {
            workersByNode.keySet().retainAll(ids);
        }
        survey = allOf(nodes.stream().map(node -> runAsync(() -> ask(node), executor)).toArray(CompletableFuture<?>[]::new));
        try {
            survey.get(changed ? 1 : 0, SECONDS);
        }
        catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
        catch (ExecutionException | TimeoutException ignored) {
            // the nodes that have answered count, and the others keep their last answer
        }
    }

    // An address may lead to another node, as a loopback one does from another machine.
    private void ask(Node node)
    {
        cluster.ask(node).filter(answer -> answer.get("id").text().equals(node.id)).ifPresent(answer -> {
            List<String> workers = answer.get("workers").elements().stream().map(Json::text).collect(toList());
            if (workers.isEmpty()) {
                // It may have just restarted, so its workers stay its own unless another node has them.
                Set<String> elsewhere = new HashSet<>();
                workersByNode.forEach((id, theirs) -> elsewhere.addAll(id.equals(node.id) ? emptyList() : theirs));
                workers = workersByNode.getOrDefault(node.id, emptyList()).stream().filter(worker -> !elsewhere.contains(worker)).collect(toList());
            }
            workersByNode.put(node.id, workers);
        });
    }
}

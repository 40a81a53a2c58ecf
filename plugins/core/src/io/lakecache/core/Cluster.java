package io.lakecache.core;

import java.io.Closeable;
import java.net.URI;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Supplier;
import java.util.logging.Level;
import java.util.logging.Logger;

import static io.lakecache.core.Text.percentEncode;
import static io.lakecache.core.Threads.daemons;
import static java.util.Collections.emptyList;
import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.stream.Collectors.toList;

/**
 * What a worker knows of the cluster: the mounts, and which nodes to read from. It is kept current in the background,
 * so a read waits for none of it.
 */
final class Cluster
        implements Closeable
{
    static final String CHECK_IN = "/_plugin";

    private static final Logger log = Logger.getLogger(Cluster.class.getName());

    private static final int NODE_PERIOD_MILLIS = 1_000;
    private static final int ROUTER_PERIOD_MILLIS = 3_000;

    private final Settings settings;
    private final Supplier<String> worker;
    private final Dialer dialer;
    // A thread for each of the three loops, and one for the deadlines of their calls
    private final ScheduledThreadPoolExecutor background = new ScheduledThreadPoolExecutor(4, daemons("lakecache-cluster"));
    private final JsonClient client;
    private final Endpoint ownNode;
    private final Optional<Endpoint> router;
    private final CountDownLatch firstAnswers = new CountDownLatch(2);

    private volatile String ownId = "";
    private volatile Mounts nodeMounts = Mounts.NONE;
    private volatile Mounts routerMounts = Mounts.NONE;
    private volatile boolean routerIsCurrent;
    private volatile List<Node> nodes = emptyList();
    private volatile Optional<Endpoint> standby = Optional.empty();

    Cluster(Settings settings, Supplier<String> worker)
    {
        this.settings = settings;
        this.worker = worker;
        dialer = new Dialer(settings);
        background.setRemoveOnCancelPolicy(true);
        client = new JsonClient(settings.key(), settings.timeoutMillis(), background);
        ownNode = new Endpoint(settings.node(), dialer, Level.WARNING);
        router = settings.router().map(url -> new Endpoint(url, dialer, Level.WARNING));
    }

    void start()
    {
        repeat(this::checkIn, NODE_PERIOD_MILLIS, firstAnswers::countDown);
        repeat(this::askRouter, ROUTER_PERIOD_MILLIS, firstAnswers::countDown);
        repeat(this::keepStandby, NODE_PERIOD_MILLIS, () -> {});
    }

    /**
     * Returns the router's mounts or, while it has none to tell, those of the worker's own node.
     */
    Mounts mounts()
    {
        awaitFirstAnswers();
        return routerIsCurrent || nodeMounts.isEmpty() ? routerMounts : nodeMounts;
    }

    Endpoint ownNode()
    {
        return ownNode;
    }

    /**
     * Returns another node, which has answered lately, for when the worker's own fails.
     */
    Optional<Endpoint> standby()
    {
        return standby;
    }

    /**
     * Returns nothing if there is no router, or it is down.
     */
    Optional<Json> postToRouter(String target, String body)
    {
        return router.filter(Endpoint::isUp).flatMap(endpoint -> client.post(endpoint, target, body));
    }

    /**
     * Returns a node's answer to a check-in that names no worker.
     */
    Optional<Json> ask(Node node)
    {
        try (Endpoint endpoint = endpointOf(node)) {
            return client.get(endpoint, CHECK_IN);
        }
    }

    @Override
    public void close()
    {
        background.shutdownNow();
        ownNode.close();
        router.ifPresent(Endpoint::close);
        standby.ifPresent(Endpoint::close);
    }

    private void checkIn()
    {
        client.get(ownNode, CHECK_IN + "?worker=" + percentEncode(worker.get())).ifPresent(answer -> {
            ownId = answer.get("id").text();
            nodeMounts = new Mounts(answer.get("mounts"));
        });
    }

    private void askRouter()
    {
        Optional<Json> answer = router.flatMap(endpoint -> client.get(endpoint, "/v1/cluster"));
        answer.ifPresent(cluster -> nodes = Node.listOf(cluster.get("nodes")));
        Optional<Mounts> mounts = answer.map(cluster -> new Mounts(cluster.get("mounts"))).filter(told -> !told.isEmpty());
        mounts.ifPresent(told -> routerMounts = told);
        routerIsCurrent = mounts.isPresent();
    }

    // Workers choose at random, so that a node's loss doesn't send them all to one other.
    private void keepStandby()
    {
        awaitFirstAnswers();
        List<Node> others = nodes.stream().filter(node -> !node.id.equals(ownId)).collect(toList());
        Optional<Endpoint> previous = standby;
        Optional<Endpoint> chosen = previous.filter(endpoint -> endpoint.isUp() && others.stream().anyMatch(node -> node.address.equals(endpoint.host())));
        if (!chosen.isPresent() && !others.isEmpty()) {
            chosen = Optional.of(endpointOf(others.get(ThreadLocalRandom.current().nextInt(others.size()))));
        }
        chosen.ifPresent(endpoint -> client.get(endpoint, CHECK_IN));
        standby = chosen;
        if (!previous.equals(chosen)) {
            previous.ifPresent(Endpoint::close);
        }
    }

    // Another node's troubles are for the log of the worker beside it.
    private Endpoint endpointOf(Node node)
    {
        return new Endpoint(URI.create(settings.node().getScheme() + "://" + node.address), dialer, Level.FINE);
    }

    private void awaitFirstAnswers()
    {
        try {
            firstAnswers.await(settings.timeoutMillis(), MILLISECONDS);
        }
        catch (InterruptedException e) {
            Thread.currentThread().interrupt();
        }
    }

    private void repeat(Runnable task, int periodMillis, Runnable afterFirstRun)
    {
        background.execute(() -> {
            runSafely(task);
            afterFirstRun.run();
            background.scheduleWithFixedDelay(() -> runSafely(task), periodMillis, periodMillis, MILLISECONDS);
        });
    }

    // Either would end the repeats. The second comes of asking an engine of another version for its address.
    private void runSafely(Runnable task)
    {
        try {
            task.run();
        }
        catch (RuntimeException | LinkageError e) {
            if (!background.isShutdown()) {
                log.log(Level.WARNING, "Cannot refresh the view of the lakecache cluster", e);
            }
        }
    }
}

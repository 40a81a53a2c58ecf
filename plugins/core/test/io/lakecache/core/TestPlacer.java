package io.lakecache.core;

import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Random;
import java.util.Set;
import java.util.stream.IntStream;

import static io.lakecache.core.FakeServer.await;
import static java.util.stream.Collectors.counting;
import static java.util.stream.Collectors.groupingBy;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTimeoutPreemptively;
import static org.junit.jupiter.api.Assertions.assertTrue;

/**
 * A split here is its location, and a placed one "LOCATION WORKER CACHE-HERE".
 */
final class TestPlacer
        implements Placer.Splits<String>
{
    private final List<FakeNode> nodes = IntStream.range(0, 5).mapToObj(i -> new FakeNode("n" + i, new byte[0])).toList();
    private final FakeRouter router = new FakeRouter(nodes);
    private final Set<String> workers = new HashSet<>();

    private Cache cache;
    private Placer placer;

    @AfterEach
    void stop()
            throws IOException
    {
        cache.close();
        router.close();
        for (FakeNode node : nodes) {
            node.close();
        }
    }

    @Override
    public Optional<Section> sectionOf(String split)
    {
        return Optional.of(new Section(split, 0));
    }

    @Override
    public String placeOn(String split, String worker, boolean cacheHere)
    {
        return split + " " + worker + " " + cacheHere;
    }

    @Test
    void fiveFilesUseFiveWorkersInOneCall()
            throws InterruptedException
    {
        startWithPods("60s");
        assertEquals(
                List.of("s3://bucket/0 pod0:1 true", "s3://bucket/1 pod1:1 true", "s3://bucket/2 pod2:1 true", "s3://bucket/3 pod3:1 true", "s3://bucket/4 pod4:1 false"),
                place(files(5)));
        assertEquals(1, router.placements.get());
    }

    @Test
    void sectionsReturnToTheirWorkersInAnyOrder()
            throws InterruptedException
    {
        startWithPods("60s");
        List<String> files = files(200);
        List<String> first = place(files);
        assertTrue(Collections.max(loads(first).values()) <= 45, loads(first).toString());

        Collections.shuffle(files, new Random(1));
        Placer.Scan<String> scan = placer.newScan(this);
        Set<String> second = new HashSet<>(scan.place(files.subList(0, 3), false).join());
        second.addAll(scan.place(files.subList(3, 200), true).join());
        assertEquals(new HashSet<>(first), second);

        List<String> ofOneWorker = first.stream().filter(split -> split.contains("pod0")).map(split -> split.split(" ")[0]).limit(5).toList();
        assertEquals(5, loads(place(ofOneWorker)).size());
    }

    @Test
    void splitsOfOneSectionStayTogether()
            throws InterruptedException
    {
        startWithPods("60s");
        assertEquals(1, loads(place(Collections.nCopies(3, "s3://bucket/0"))).size());
    }

    @Test
    void workerThatLeavesIsPassedOverAndGetsItsSectionsBack()
            throws InterruptedException
    {
        startWithPods("60s");
        workers.remove("pod0:1");
        assertEquals(List.of("s3://bucket/0 pod1:1 true"), place(files(1)));
        workers.add("pod0:1");
        assertEquals(List.of("s3://bucket/0 pod0:1 true"), place(files(1)));
    }

    @Test
    void nodeThatRestartsKeepsItsWorker()
            throws InterruptedException
    {
        startWithPods("60s");
        place(files(1));
        nodes.get(1).workers.clear();
        workers.remove("pod0:1"); // so that the nodes are asked again
        assertEquals(List.of("s3://bucket/0 pod1:1 true"), place(files(1)));
    }

    @Test
    void workersThatHaveNotCheckedInAreMatchedByHost()
    {
        start("60s");
        workers.addAll(Set.of("machine-n2:8080", "elsewhere:8080"));
        assertEquals(List.of("s3://bucket/0 machine-n2:8080 true"), place(files(1)));
    }

    @Test
    void addressThatLeadsToAnotherNodeTellsNothing()
            throws InterruptedException
    {
        nodes.get(0).answersAs = "stranger";
        startWithPods("60s");
        assertEquals(List.of("s3://bucket/0 pod1:1 true"), place(files(1)));
    }

    @Test
    void engineThatCannotGiveItsAddressHoldsNothingUp()
    {
        Map<String, String> settings = Map.of(
                "lakecache.node", "http://" + nodes.get(0).address(), "lakecache.router", "http://" + router.address(), "lakecache.timeout", "60m");
        cache = Cache.start(new Settings(settings), () -> {
            throw new NoSuchMethodError("blockManagerId");
        });
        assertTrue(assertTimeoutPreemptively(Duration.ofMinutes(1), () -> cache.isMounted("s3://bucket/0")));
    }

    @Test
    void unmountedSplitsStayAsTheyAre()
            throws InterruptedException
    {
        startWithPods("60s");
        assertEquals(List.of("s3://other/0", "s3://bucket/0 pod0:1 true"), place(List.of("s3://other/0", "s3://bucket/0")));
    }

    @Test
    void frozenRouterIsAskedOnceAndLeavesSplitsAsTheyAre()
            throws InterruptedException
    {
        startWithPods("2s");
        router.frozen = true;
        assertEquals(files(3), place(files(3)));
        assertEquals(files(3), place(files(3)));
        assertEquals(1, router.placements.get());
        router.frozen = false;
        await("splits are placed again", () -> !place(files(3)).equals(files(3)));
    }

    @Test
    void hadoopGetsTheMachineAndItsPods()
            throws InterruptedException
    {
        startWithPods("60s");
        Section section = new Section("s3://bucket/0", 5);
        assertEquals(Map.of(section, List.of("machine-n0", "pod0")), cache.router().hosts(List.of(section)));
    }

    // No pod's address has anything in common with its node's.
    private void startWithPods(String timeout)
            throws InterruptedException
    {
        for (int i = 0; i < nodes.size(); i++) {
            workers.add("pod" + i + ":1");
            if (i > 0) {
                nodes.get(i).workers.add("pod" + i + ":1");
            }
        }
        start(timeout);
        await("this worker has checked in", () -> cache.isMounted("s3://bucket/0") && nodes.get(0).workers.contains("pod0:1"));
    }

    private void start(String timeout)
    {
        Map<String, String> settings = Map.of(
                "lakecache.node", "http://" + nodes.get(0).address(), "lakecache.router", "http://" + router.address(), "lakecache.timeout", timeout);
        cache = Cache.start(new Settings(settings), () -> "pod0:1");
        placer = cache.newPlacer(() -> workers);
    }

    private List<String> place(List<String> splits)
    {
        return placer.newScan(this).place(splits, true).join();
    }

    private static List<String> files(int count)
    {
        return new ArrayList<>(IntStream.range(0, count).mapToObj(i -> "s3://bucket/" + i).toList());
    }

    private static Map<String, Long> loads(List<String> placed)
    {
        return placed.stream().collect(groupingBy(split -> split.split(" ")[1], counting()));
    }
}

package io.lakecache.core;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Supplier;

import static java.util.Collections.emptyList;
import static java.util.Collections.min;
import static java.util.Comparator.comparing;
import static java.util.Objects.requireNonNull;
import static java.util.concurrent.CompletableFuture.completedFuture;
import static java.util.concurrent.CompletableFuture.supplyAsync;
import static java.util.stream.Collectors.toList;

/**
 * Gives each split one worker, as a wish: the engine's scheduler, which knows the queues, still moves splits off a
 * busy worker. There is one for each catalog.
 *
 * <p>A section goes to its best worker that doesn't yet have more than its share of the scan, so five files use five
 * workers. That depends on the order of the splits, which differs from run to run, so the placer remembers where each
 * section went and sends it there again.
 */
public final class Placer
{
    // 12 TiB of full sections, in about 20 MB. One that is forgotten costs at most a copy from node to node.
    private static final int MAX_REMEMBERED = 200_000;
    private static final double MAX_LOAD_OVER_MEAN = 1.1;

    private final Router router;
    private final Supplier<Set<String>> liveWorkers;
    private final Executor executor = Threads.pool("lakecache-place", 16);

    // Guarded by this. The least recently used comes first.
    private final Map<Long, Memory> remembered = new LinkedHashMap<>(16, 0.75f, true);

    Placer(Router router, Supplier<Set<String>> liveWorkers)
    {
        this.router = router;
        this.liveWorkers = requireNonNull(liveWorkers, "liveWorkers is null");
    }

    public <S> Scan<S> newScan(Splits<S> splits)
    {
        return new Scan<>(splits);
    }

    /**
     * An engine's splits.
     */
    public interface Splits<S>
    {
        /**
         * Returns nothing for a split that must stay as it is.
         */
        Optional<Section> sectionOf(S split);

        /**
         * @param cacheHere false if the worker's node is none of the section's choices, and so should keep no copy
         */
        S placeOn(S split, String worker, boolean cacheHere);
    }

    /**
     * The splits of one table scan, which come one batch at a time.
     */
    public final class Scan<S>
    {
        private final Splits<S> splits;

        // Guarded by the placer
        private final Map<String, Integer> loads = new HashMap<>();
        private int placed;

        private Scan(Splits<S> splits)
        {
            this.splits = requireNonNull(splits, "splits is null");
        }

        /**
         * Makes one call to the router. The splits for which it has no answer come back as they were.
         */
        public CompletableFuture<List<S>> place(List<S> batch, boolean last)
        {
            return batch.isEmpty() ? completedFuture(batch) : supplyAsync(() -> placeNow(batch, last), executor);
        }

        private List<S> placeNow(List<S> batch, boolean last)
        {
            List<Optional<Section>> sections = batch.stream().map(splits::sectionOf).collect(toList());
            Set<String> workers = new TreeSet<>(liveWorkers.get());
            Map<Section, List<String>> preferred = router.preferredWorkers(
                    sections.stream().filter(Optional::isPresent).map(Optional::get).collect(toList()),
                    workers);

            List<S> result = new ArrayList<>(batch);
            synchronized (Placer.this) {
                boolean oneEach = last && placed + batch.size() <= workers.size();
                Map<Section, String> chosen = new HashMap<>();
                for (int i = 0; i < batch.size(); i++) {
                    List<String> choices = sections.get(i).map(preferred::get).orElse(emptyList());
                    if (!choices.isEmpty()) {
                        String worker = chosen.computeIfAbsent(sections.get(i).get(), section -> choose(section, choices, workers, oneEach));
                        loads.merge(worker, 1, Integer::sum);
                        placed++;
                        result.set(i, splits.placeOn(batch.get(i), worker, choices.contains(worker)));
                    }
                }
            }
            return result;
        }

        // In a scan with no more splits than workers, one for each counts for more than where they went before.
        private String choose(Section section, List<String> choices, Set<String> workers, boolean oneEach)
        {
            Optional<String> earlier = recall(section, choices.get(0)).filter(workers::contains);
            String worker = earlier
                    .filter(candidate -> !oneEach || load(candidate) == 0)
                    .orElseGet(() -> firstWithRoom(choices, workers));
            if (!earlier.isPresent()) {
                remember(section, choices.get(0), worker);
            }
            return worker;
        }

        private String firstWithRoom(List<String> choices, Set<String> workers)
        {
            int wholeMean = placed / workers.size();
            return choices.stream()
                    .filter(worker -> load(worker) <= wholeMean * MAX_LOAD_OVER_MEAN)
                    .findFirst()
                    .orElseGet(() -> min(workers, comparing(this::load)));
        }

        private int load(String worker)
        {
            return loads.getOrDefault(worker, 0);
        }
    }

    // A memory lasts until the section has another best worker, as it may after a join or a leave.
    private Optional<String> recall(Section section, String bestWorker)
    {
        return Optional.ofNullable(remembered.get(keyOf(section)))
                .filter(memory -> memory.bestWorker.equals(bestWorker))
                .map(memory -> memory.worker);
    }

    private void remember(Section section, String bestWorker, String worker)
    {
        remembered.put(keyOf(section), new Memory(bestWorker.intern(), worker.intern()));
        if (remembered.size() > MAX_REMEMBERED) {
            remembered.remove(remembered.keySet().iterator().next());
        }
    }

    // Two sections that collide merely share a worker.
    private static long keyOf(Section section)
    {
        return (long) section.location.hashCode() << 32 | section.index;
    }

    private static final class Memory
    {
        final String bestWorker;
        final String worker;

        Memory(String bestWorker, String worker)
        {
            this.bestWorker = bestWorker;
            this.worker = worker;
        }
    }
}

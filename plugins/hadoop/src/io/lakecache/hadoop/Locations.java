package io.lakecache.hadoop;

import io.lakecache.core.Cache;
import io.lakecache.core.Section;
import org.apache.hadoop.fs.BlockLocation;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.LocatedFileStatus;
import org.apache.hadoop.fs.RemoteIterator;

import java.io.IOException;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Queue;
import java.util.WeakHashMap;

import static java.lang.Math.min;
import static java.util.Collections.singleton;
import static java.util.Collections.synchronizedMap;

/**
 * Shows each section of a mounted file as a block on the machine that caches it, with one call to the router for a
 * listing. A file for which the router has no answer keeps its own blocks.
 */
final class Locations
{
    private static final int FILES_PER_CALL = 5_000;

    private final Cache cache;
    // Spark lists a folder, and then asks for each file's blocks. An entry lasts while the caller holds its status.
    private final Map<FileStatus, Listing> listings = synchronizedMap(new WeakHashMap<>());

    Locations(Cache cache)
    {
        this.cache = cache;
    }

    /**
     * Remembers that these were listed together. Most listings are not for a scheduler, so the router is called now
     * only if the statuses come with blocks, for which no one would ask again.
     */
    FileStatus[] noteListing(FileStatus[] files)
    {
        Listing listing = new Listing(Arrays.asList(files));
        FileStatus[] result = Arrays.copyOf(files, files.length, FileStatus[].class);
        for (int i = 0; i < files.length; i++) {
            if (files[i] instanceof LocatedFileStatus) {
                result[i] = listing.place((LocatedFileStatus) files[i]);
            }
            else {
                listings.remove(files[i]); // or an earlier listing's status would stay the key
                listings.put(files[i], listing);
            }
        }
        return result;
    }

    Optional<BlockLocation[]> of(FileStatus file, long start, long length)
    {
        if (file == null || start < 0 || length < 0) {
            return Optional.empty(); // for the stock file system to judge
        }
        Listing listing = listings.remove(file);
        return (listing == null ? new Listing(singleton(file)) : listing).blocks(file, start, length);
    }

    RemoteIterator<LocatedFileStatus> place(RemoteIterator<LocatedFileStatus> stock)
    {
        Queue<LocatedFileStatus> ready = new ArrayDeque<>();
        return new RemoteIterator<LocatedFileStatus>()
        {
            @Override
            public boolean hasNext()
                    throws IOException
            {
                return !ready.isEmpty() || stock.hasNext();
            }

            @Override
            public LocatedFileStatus next()
                    throws IOException
            {
                if (ready.isEmpty()) {
                    placeSome(stock, ready);
                }
                return ready.remove();
            }
        };
    }

    private void placeSome(RemoteIterator<LocatedFileStatus> stock, Queue<LocatedFileStatus> placed)
            throws IOException
    {
        List<LocatedFileStatus> files = new ArrayList<>();
        while (files.size() < FILES_PER_CALL && stock.hasNext()) {
            files.add(stock.next());
        }
        Listing listing = new Listing(files);
        for (LocatedFileStatus file : files) {
            placed.add(listing.place(file));
        }
    }

    // It holds no status, so as not to keep its own keys alive.
    private final class Listing
    {
        private final Map<String, Long> lengths = new HashMap<>();
        private Map<Section, List<String>> hosts;

        Listing(Collection<? extends FileStatus> files)
        {
            files.stream().filter(FileStatus::isFile).forEach(file -> lengths.put(file.getPath().toString(), file.getLen()));
        }

        LocatedFileStatus place(LocatedFileStatus file)
        {
            return blocks(file, 0, file.getLen()).map(blocks -> new LocatedFileStatus(file, blocks)).orElse(file);
        }

        Optional<BlockLocation[]> blocks(FileStatus file, long start, long length)
        {
            List<BlockLocation> blocks = new ArrayList<>();
            long end = start + min(length, file.getLen() - start);
            for (long offset = start - start % Section.BYTES; offset < end && start < end; offset += Section.BYTES) {
                List<String> names = hosts().get(new Section(file.getPath().toString(), offset));
                if (names == null) {
                    return Optional.empty();
                }
                blocks.add(new BlockLocation(names.toArray(new String[0]), names.toArray(new String[0]), offset, min(Section.BYTES, file.getLen() - offset)));
            }
            return blocks.isEmpty() ? Optional.empty() : Optional.of(blocks.toArray(new BlockLocation[0]));
        }

        private synchronized Map<Section, List<String>> hosts()
        {
            if (hosts == null) {
                List<Section> sections = new ArrayList<>();
                lengths.forEach((location, length) -> {
                    for (long offset = 0; offset < length; offset += Section.BYTES) {
                        sections.add(new Section(location, offset));
                    }
                });
                hosts = cache.router().hosts(sections);
            }
            return hosts;
        }
    }
}

package io.lakecache.core;

import com.sun.management.ThreadMXBean;
import io.lakecache.core.FakeNode.Fault;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

import java.io.EOFException;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.AccessDeniedException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;

import static io.lakecache.core.CachedFile.DECLINED;
import static io.lakecache.core.FakeServer.await;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

final class TestCachedFile
{
    private static final String S3 = "s3a://bucket/sales/orders/part 0+é";
    private static final String HDFS = "hdfs://nn:8020/warehouse/orders/part-0";
    private static final int LARGE = 3 << 20;

    private final byte[] content = randomBytes(LARGE);
    private final FakeNode own = new FakeNode("own", content);
    private final FakeNode other = new FakeNode("other", content);
    private final FakeRouter router = new FakeRouter(List.of(own));
    private final Origin origin = new Origin();

    private ReadContext context = ReadContext.ofSplit("query-1", "sales", "orders", "day=1", true);
    private String timeout = "60s";
    private Cache cache;

    @AfterEach
    void stop()
            throws IOException
    {
        cache.close();
        own.close();
        other.close();
        router.close();
    }

    @Test
    void randomReadsGiveTheFileWhateverTheNodesDo()
            throws Exception
    {
        CachedFile file = openWithStandby();
        assertRead(file, 0, 10);
        Random random = new Random(1);
        Fault[] faults = {Fault.NONE, Fault.NONE, Fault.SENDS_NO_TALLY, Fault.DIES_HALFWAY};
        int position = 0;
        for (int i = 0; i < 1000; i++) {
            own.fault = faults[random.nextInt(faults.length)];
            other.fault = faults[random.nextInt(faults.length)];
            cache.cluster().ownNode().answered();
            cache.cluster().standby().ifPresent(Endpoint::answered);
            int length = 1 + random.nextInt(1 << random.nextInt(20));
            position = random.nextBoolean() && position + length <= LARGE ? position : random.nextInt(LARGE - length);
            assertRead(file, position, length);
            position += length;
        }
        assertFalse(other.reads().isEmpty());
        assertFalse(origin.reads.isEmpty());
    }

    @Test
    void smallFileIsOneRequest()
            throws IOException
    {
        own.content = Arrays.copyOf(content, 138_000);
        CachedFile file = open(S3, Version.of(138_000, own.modifiedMillis));
        assertRead(file, 137_992, 8);
        assertRead(file, 4, 70_000);
        assertRead(file, 0, 138_000);
        assertEquals(1, own.reads().size());
        assertEquals(0, origin.calls);
    }

    @Test
    void azureFilesAreOpenedAsTheUserFirst()
            throws IOException
    {
        router.mounts = "[{\"name\":\"az\",\"uri\":\"abfss://box@acme.dfs.core.windows.net\"}]";
        String location = "wasbs://box@acme.blob.core.windows.net/part";
        open(location, Version.of(LARGE - 1, own.modifiedMillis));
        origin.forbidden = true;
        assertThrows(AccessDeniedException.class, () -> open(location, Version.of(LARGE, own.modifiedMillis)));
    }

    @Test
    void smallSequentialReadsAreBufferedOnPooledConnections()
            throws IOException
    {
        CachedFile file = open();
        for (int position = 0; position < LARGE; position += 1024) {
            assertRead(file, position, 1024);
        }
        assertEquals(8, own.reads().size());
        assertEquals(LARGE, figure(Figure.HIT_BYTES) + figure(Figure.PEER_BYTES) + figure(Figure.MISS_BYTES));
        assertTrue(own.connections.size() <= 2, "one for the reads, and one for a check-in at the same time");
    }

    @Test
    void endOfFile()
            throws IOException
    {
        CachedFile file = open();
        assertEquals(5, file.read(LARGE - 5, new byte[10], 0, 10));
        assertEquals(-1, file.read(LARGE, new byte[10], 0, 10));
        assertEquals(0, file.read(LARGE, new byte[10], 0, 0));
        assertThrows(EOFException.class, () -> file.readFully(LARGE - 5, new byte[10], 0, 10));
        assertThrows(EOFException.class, () -> file.read(-1, new byte[10], 0, 10));
        assertThrows(IndexOutOfBoundsException.class, () -> file.read(0, new byte[10], 5, 10));
        assertEquals(DECLINED, open().read(LARGE, new byte[10], 0, 10), "no node has confirmed the length");
    }

    @Test
    void requestsCarryTheContextAndPinTheVersion()
            throws IOException
    {
        CachedFile file = open();
        assertRead(file, 100, 200_000);
        assertRead(file, 1_000_000, 200_000);
        Map<String, String> first = own.reads().get(0);
        assertEquals("/lake/sales/orders/part%200%2B%C3%A9", first.get("target"));
        assertEquals("bytes=100-200099", first.get("Range"));
        assertEquals("query-1", first.get("X-Query-Id"));
        assertEquals("lake/sales/orders/day=1", first.get("X-Scope"));
        assertEquals("true", first.get("X-Cache-Here"));
        assertEquals("1700000000250", first.get("X-Version-Mtime"));
        assertEquals("\"v1\"", own.reads().get(1).get("X-Version-ETag"));

        List<Long> figures = new ArrayList<>();
        context.figures().forEach((figure, count) -> figures.add(count));
        assertEquals(List.of(399_994L, 2L, 4L, 6L, 10L, 8L, 2L), figures);

        assertRead(open(S3, Version.immutable(LARGE)), 0, 1);
        assertEquals("true", own.reads().get(2).get("X-Immutable"));
    }

    @Test
    void namesCannotAddHeadersOrSpoilTheRead()
            throws IOException
    {
        context = ReadContext.ofSplit("q".repeat(257), "sales", "orders", "day=1\r\nX-Cache-Here: true", false);
        assertRead(open(), 0, 1);
        assertNull(own.reads().get(0).get("X-Cache-Here"));
        assertNull(own.reads().get(0).get("X-Scope"));
        assertNull(own.reads().get(0).get("X-Query-Id"));
    }

    @Test
    void readsAllocateNothing()
            throws IOException
    {
        CachedFile file = open();
        byte[] buffer = new byte[8192];
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        long least = Long.MAX_VALUE;
        for (int round = 0; round < 5; round++) { // the first loads classes, and any may have to open a connection
            long before = threads.getCurrentThreadAllocatedBytes();
            for (int i = 0; i < 100; i++) {
                file.readFully(i * 20_000, buffer, 0, buffer.length);
            }
            least = Math.min(least, threads.getCurrentThreadAllocatedBytes() - before);
        }
        assertEquals(500, own.reads().size());
        assertTrue(least < 100 * 16, least + " bytes for 100 reads");
    }

    @Test
    void standbyGoesOnFromTheByteWhereTheNodeDied()
            throws Exception
    {
        CachedFile file = openWithStandby();
        own.fault = Fault.DIES_HALFWAY;
        assertRead(file, 0, 200_000);
        assertEquals("bytes=100000-199999", other.reads().get(0).get("Range"));
        assertEquals("\"v1\"", other.reads().get(0).get("X-Version-ETag"));
        assertEquals(1, figure(Figure.FAILED_REQUESTS));
        assertEquals(0, origin.calls);
    }

    @Test
    void standbyWithAnotherVersionIsNotBelieved()
            throws Exception
    {
        CachedFile file = openWithStandby();
        assertRead(file, 0, 1);
        own.fault = Fault.DIES_HALFWAY;
        other.etag = "\"v2\"";
        other.content = new byte[LARGE];
        assertRead(file, 1_000_000, 200_000);
        assertEquals(1, other.reads().size());
        assertEquals(List.of(1_100_000L), origin.reads);
    }

    @Test
    void originGoesOnFromTheByteWhereTheNodeFrozeUntilItIsBack()
            throws Exception
    {
        timeout = "2s";
        CachedFile file = open();
        assertRead(file, 0, 1);
        own.fault = Fault.FREEZES_HALFWAY;
        assertRead(file, 1_000_000, 200_000);
        assertEquals(List.of(1_100_000L), origin.reads);
        assertEquals(100_000, figure(Figure.DIRECT_BYTES));

        own.fault = Fault.NONE;
        await("the node is up", cache.cluster().ownNode()::isUp);
        assertRead(file, 2_000_000, 200_000);
        assertEquals(1, origin.reads.size());
    }

    @Test
    void originWithAnotherLengthFailsTheRead()
            throws IOException
    {
        assertCannotResume(Version.of(LARGE + 1, own.modifiedMillis));
    }

    @Test
    void originWithAnotherSecondFailsTheRead()
            throws IOException
    {
        assertCannotResume(Version.of(LARGE, own.modifiedMillis + 1000));
    }

    @Test
    void originWithAnotherMillisecondFailsTheRead()
            throws IOException
    {
        own.exactTime = true;
        assertCannotResume(Version.of(LARGE, own.modifiedMillis + 1));
    }

    @Test
    void secondThatWasNotOverProvesNothing()
            throws IOException
    {
        own.modifiedMillis = System.currentTimeMillis() + 60_000;
        assertCannotResume(Version.of(LARGE, own.modifiedMillis));
    }

    @Test
    void fileThatNoNodeBeganIsLeftToTheEngineForGood()
            throws IOException
    {
        for (Fault fault : List.of(Fault.REFUSES, Fault.SHIFTS_RANGE, Fault.DIES_HALFWAY)) {
            CachedFile file = open();
            own.fault = fault;
            assertEquals(DECLINED, file.read(0, new byte[10], 0, 10), fault.name());
            own.fault = Fault.NONE;
            cache.cluster().ownNode().answered();
            assertFalse(file.readFully(0, new byte[10], 0, 10), fault.name());
        }
        assertEquals(DECLINED, open(S3, Version.immutable(LARGE - 1)).read(0, new byte[10], 0, 10), "another length");
        assertEquals(4, own.reads().size());
        assertEquals(0, origin.calls);
    }

    @Test
    void closedIdleConnectionIsNoFailure()
            throws IOException
    {
        CachedFile file = open();
        assertRead(file, 0, 1);
        own.dropConnections();
        assertRead(file, 1_000_000, 1);
        assertEquals(0, origin.calls);
    }

    @Test
    void userMustBeAbleToOpenTheFileOnHdfs()
            throws IOException
    {
        assertRead(open(HDFS, Version.immutable(LARGE)), 0, 1);
        assertTrue(cache.open(HDFS, Version.immutable(LARGE - 1), context, origin).isEmpty(), "it is still being written");
        origin.forbidden = true;
        assertThrows(AccessDeniedException.class, () -> open(HDFS, Version.immutable(LARGE)));
        assertEquals(1, own.reads().size());
    }

    @Test
    void mountsFollowTheRouterAndOutliveIt()
            throws Exception
    {
        open();
        assertFalse(cache.isMounted("s3://team-a/file"));
        router.mounts = "[{\"name\":\"team-*\",\"uri\":\"s3://team-*\"}]";
        await("the new mount is known", () -> cache.isMounted("s3://team-a/file") && !cache.isMounted(S3));
        router.close();
        await("the node's mounts are used", () -> cache.isMounted(S3));
    }

    private void assertCannotResume(Version atOrigin)
            throws IOException
    {
        CachedFile file = open();
        assertRead(file, 0, 1);
        own.fault = Fault.DIES_HALFWAY;
        origin.version = atOrigin;
        for (int i = 0; i < 2; i++) { // nor may a second try find the bytes in the window
            IOException e = assertThrows(IOException.class, () -> file.read(1_000_000, new byte[10], 0, 10));
            assertTrue(e.getMessage().contains("can't be proven the same"), e.getMessage());
        }
    }

    private CachedFile open()
            throws IOException
    {
        return open(S3, Version.of(LARGE, own.modifiedMillis));
    }

    private CachedFile openWithStandby()
            throws Exception
    {
        router.nodes = List.of(own, other);
        CachedFile file = open();
        await("there is a standby", () -> cache.cluster().standby().isPresent());
        return file;
    }

    private CachedFile open(String location, Version version)
            throws IOException
    {
        if (cache == null) {
            Map<String, String> settings = Map.of(
                    "lakecache.node", "http://" + own.address(), "lakecache.router", "http://" + router.address(), "lakecache.timeout", timeout);
            cache = Cache.start(new Settings(settings), () -> "worker:8080");
        }
        return cache.open(location, version, context, origin).orElseThrow();
    }

    private void assertRead(CachedFile file, int position, int length)
            throws IOException
    {
        byte[] buffer = new byte[length + 3];
        assertTrue(file.readFully(position, buffer, 3, length));
        assertArrayEquals(Arrays.copyOfRange(content, position, position + length), Arrays.copyOfRange(buffer, 3, length + 3));
    }

    private long figure(Figure figure)
    {
        return context.figures().get(figure);
    }

    private static byte[] randomBytes(int length)
    {
        byte[] bytes = new byte[length];
        new Random(0).nextBytes(bytes);
        return bytes;
    }

    private final class Origin
            implements OriginFile
    {
        final List<Long> reads = new ArrayList<>();
        Version version = Version.of(LARGE, 1_700_000_000_000L);
        boolean forbidden;
        int calls;

        @Override
        public boolean opensWithLength(long length)
                throws IOException
        {
            calls++;
            if (forbidden) {
                throw new AccessDeniedException(HDFS);
            }
            return length == LARGE;
        }

        @Override
        public void readFully(long position, byte[] buffer, int offset, int length)
        {
            calls++;
            reads.add(position);
            System.arraycopy(content, (int) position, buffer, offset, length);
        }

        @Override
        public Version stat()
        {
            calls++;
            return version;
        }
    }
}

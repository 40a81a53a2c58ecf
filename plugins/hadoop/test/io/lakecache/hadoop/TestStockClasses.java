package io.lakecache.hadoop;

import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.client.HdfsAdmin;
import org.junit.jupiter.api.Test;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

/**
 * Some writers insist on the stock file system's class.
 */
final class TestStockClasses
{
    @Test
    void hiveCanMakeItsHdfsAdmin()
            throws IOException
    {
        try (ServerSocket silent = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"))) {
            URI namenode = URI.create("hdfs://127.0.0.1:" + silent.getLocalPort());
            Configuration conf = new Configuration();
            conf.set("lakecache.node", "http://" + namenode.getAuthority());

            conf.set("fs.hdfs.impl", CachingFileSystem.class.getName());
            assertThrows(IllegalArgumentException.class, () -> new HdfsAdmin(namenode, conf));
            FileSystem.closeAll();

            conf.set("fs.hdfs.impl", CachingDistributedFileSystem.class.getName());
            assertDoesNotThrow(() -> new HdfsAdmin(namenode, conf));
        }
        finally {
            FileSystem.closeAll();
        }
    }

    @Test
    void committerThatNeedsS3aItselfIsRefused()
    {
        Configuration conf = new Configuration();
        conf.set("fs.s3a.impl", CachingFileSystem.class.getName());
        conf.set("fs.s3a.committer.name", "magic");
        IOException e = assertThrows(IOException.class, () -> FileSystem.newInstance(URI.create("s3a://lake"), conf));
        assertTrue(e.getMessage().contains("magic committer"), e.getMessage());
    }
}

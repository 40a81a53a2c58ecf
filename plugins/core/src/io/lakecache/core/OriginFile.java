package io.lakecache.core;

import java.io.IOException;

/**
 * A file as the engine's own file system has it, under the identity of the user who reads.
 */
public interface OriginFile
{
    /**
     * Opens the file and reads nothing, which fails if the user may not read it.
     *
     * @return whether the file ends at that length
     */
    boolean opensWithLength(long length)
            throws IOException;

    void readFully(long position, byte[] buffer, int offset, int length)
            throws IOException;

    /**
     * Asks the origin anew.
     */
    Version stat()
            throws IOException;
}

package io.lakecache.core;

/**
 * What the engine knows of a file's version.
 */
public final class Version
{
    final long length;
    /** Zero if it is not known. */
    final long modifiedMillis;
    private final boolean immutable;

    private Version(long length, long modifiedMillis, boolean immutable)
    {
        this.length = length;
        this.modifiedMillis = modifiedMillis;
        this.immutable = immutable;
    }

    /**
     * The version that a listing or a stat showed. If the time is zero, the node's own settings say how fresh it is.
     */
    public static Version of(long length, long modifiedMillis)
    {
        return new Version(length, modifiedMillis, false);
    }

    /**
     * A file that its table format never rewrites, and of which it records only the length.
     */
    public static Version immutable(long length)
    {
        return new Version(length, 0, true);
    }

    public long length()
    {
        return length;
    }

    String headers()
    {
        if (modifiedMillis > 0) {
            return "X-Version-Length: " + length + "\r\nX-Version-Mtime: " + modifiedMillis + "\r\n";
        }
        return immutable ? "X-Immutable: true\r\n" : "";
    }
}

package io.lakecache.core;

import java.net.ProtocolException;
import java.time.ZonedDateTime;
import java.time.format.DateTimeParseException;

import static java.time.format.DateTimeFormatter.RFC_1123_DATE_TIME;

/**
 * The version that a node's first answer was of. All later bytes of the open file must be of this one.
 */
final class ServedVersion
{
    // The rest of a file's second, the second for which a node trusts a check made in it, and one for clocks that differ
    private static final long SETTLE_MILLIS = 3_000;

    final String etag;
    private final long length;
    private final long exactMillis;
    private final String lastModified;
    private final long servedMillis = System.currentTimeMillis();

    ServedVersion(Connection answer, long length)
            throws ProtocolException
    {
        this.etag = answer.header("ETag");
        this.length = length;
        this.exactMillis = answer.number("X-Version-Mtime");
        this.lastModified = answer.header("Last-Modified");
        if (etag.isEmpty()) {
            throw new ProtocolException("The answer has no ETag");
        }
    }

    String headers()
    {
        return "X-Version-Length: " + length + "\r\nX-Version-ETag: " + etag + "\r\n";
    }

    /**
     * Returns whether the origin's stat proves that it has this version. Engines' file systems show no ETag, so it
     * goes by the time. S3 gives that in seconds, and a second names one version only once it is over.
     */
    boolean isProvenBy(Version stat)
    {
        if (stat.length != length) {
            return false;
        }
        if (exactMillis >= 0) {
            return stat.modifiedMillis == exactMillis;
        }
        try {
            long second = ZonedDateTime.parse(lastModified, RFC_1123_DATE_TIME).toEpochSecond();
            return stat.modifiedMillis / 1000 == second && servedMillis >= second * 1000 + SETTLE_MILLIS;
        }
        catch (DateTimeParseException e) {
            return false;
        }
    }
}

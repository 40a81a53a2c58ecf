package io.lakecache.core;

import static java.util.Objects.requireNonNull;

/**
 * The 64 MiB of a file in which a split starts: the unit of placement.
 */
public final class Section
{
    public static final long BYTES = 64L << 20;

    final String location;
    final long index;

    public Section(String location, long offset)
    {
        this.location = requireNonNull(location, "location is null");
        this.index = offset / BYTES;
    }

    @Override
    public boolean equals(Object other)
    {
        return other instanceof Section && ((Section) other).index == index && ((Section) other).location.equals(location);
    }

    @Override
    public int hashCode()
    {
        return 31 * location.hashCode() + Long.hashCode(index);
    }
}

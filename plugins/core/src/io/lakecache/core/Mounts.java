package io.lakecache.core;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

import static java.util.Comparator.comparing;

/**
 * The cluster's mounts. It resolves a location as the Go package {@code lake} does, and is immutable.
 */
final class Mounts
{
    static final Mounts NONE = new Mounts(Json.parse("[]"));

    // A location as engines print it, with nothing percent-encoded
    private static final Pattern LOCATION = Pattern.compile("([A-Za-z0-9]+):(?://([^/]*))?(/.*)?", Pattern.DOTALL);
    private static final Pattern ODD_SEGMENT = Pattern.compile("/\\.{0,2}(/|\\z)|\\x00");

    // Names before wildcards, and longer wildcards first: the order in which a node looks a name up
    private final List<Mount> mounts = new ArrayList<>();

    Mounts(Json list)
    {
        list.elements().forEach(mount -> mounts.add(new Mount(mount.get("name").text(), mount.get("uri").text())));
        mounts.sort(comparing(Mount::isWildcard).thenComparing(mount -> mount.isWildcard() ? -mount.name.length() : 0));
    }

    boolean isEmpty()
    {
        return mounts.isEmpty();
    }

    /**
     * Returns {@code mount/key}, by the deepest mount that holds the location.
     */
    Optional<String> resolve(String location)
    {
        Matcher parts = LOCATION.matcher(location);
        if (!parts.matches() || parts.group(3) == null || ODD_SEGMENT.matcher(parts.group(3)).find()) {
            return Optional.empty();
        }
        String scheme = parts.group(1).toLowerCase(Locale.ROOT).replaceFirst("^s3[an]$", "s3");
        String host = parts.group(2) == null ? "" : parts.group(2);
        if (scheme.matches("abfss?|wasbs?")) {
            scheme = "abfss";
            host = host.toLowerCase(Locale.ROOT).replaceFirst("\\.blob\\.", ".dfs.");
        }
        else if (scheme.endsWith("hdfs") && host.contains(":")) {
            host = host.toLowerCase(Locale.ROOT); // without a port it may be a nameservice, whose letter case counts
        }
        String uri = scheme + "://" + host + parts.group(3);

        Mount deepest = null;
        for (Mount given : mounts) {
            Mount mount = given.isWildcard() ? expand(given, host) : given;
            if (mount != null && uri.startsWith(mount.uri + "/") && (deepest == null || mount.uri.length() > deepest.uri.length())) {
                deepest = mount;
            }
        }
        return deepest == null ? Optional.empty() : Optional.of(deepest.name + uri.substring(deepest.uri.length()));
    }

    // Returns null unless the wildcard stands for the bucket, under a name that no other mount takes first.
    private Mount expand(Mount wildcard, String bucket)
    {
        String middle = match(wildcard.uri.replaceFirst("^s3://([^/]*).*", "$1"), bucket);
        if (middle.isEmpty()) {
            return null;
        }
        String name = wildcard.name.replace("*", middle);
        for (Mount earlier : mounts.subList(0, mounts.indexOf(wildcard))) {
            if (earlier.name.equals(name) || !match(earlier.name, name).isEmpty()) {
                return null;
            }
        }
        return new Mount(name, wildcard.uri.replace("*", middle));
    }

    // Returns what the pattern's star stands for, or the empty string.
    private static String match(String pattern, String text)
    {
        int star = pattern.indexOf('*');
        boolean matches = star >= 0 && text.length() >= pattern.length() &&
                text.startsWith(pattern.substring(0, star)) && text.endsWith(pattern.substring(star + 1));
        return matches ? text.substring(star, star + text.length() - pattern.length() + 1) : "";
    }

    private static final class Mount
    {
        final String name;
        final String uri;

        Mount(String name, String uri)
        {
            this.name = name;
            this.uri = uri;
        }

        boolean isWildcard()
        {
            return name.contains("*");
        }
    }
}

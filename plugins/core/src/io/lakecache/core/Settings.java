package io.lakecache.core;

import java.net.URI;
import java.net.URISyntaxException;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.function.UnaryOperator;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

import static java.lang.String.format;

/**
 * The {@code lakecache.*} properties of a catalog or a Hadoop configuration. A message about one never shows its
 * value, which may hold a secret.
 */
public final class Settings
{
    public static final String PREFIX = "lakecache.";

    private static final String NODE = "lakecache.node";
    private static final String ROUTER = "lakecache.router";
    private static final String TIMEOUT = "lakecache.timeout";
    private static final String KEY_ID = "lakecache.key-id";
    private static final String KEY_SECRET = "lakecache.key-secret";
    static final String TLS_CA = "lakecache.tls.ca";
    static final String TLS_SERVER_NAME = "lakecache.tls.server-name";
    static final String TLS_KEYSTORE = "lakecache.tls.keystore";
    static final String TLS_KEYSTORE_PASSWORD = "lakecache.tls.keystore-password";

    private static final List<String> KNOWN = Arrays.asList(
            NODE, ROUTER, TIMEOUT, KEY_ID, KEY_SECRET, TLS_CA, TLS_SERVER_NAME, TLS_KEYSTORE, TLS_KEYSTORE_PASSWORD);
    private static final Pattern VARIABLE = Pattern.compile("\\$\\{ENV:([A-Za-z_][A-Za-z0-9_-]*)}");
    private static final Pattern DURATION = Pattern.compile("(\\d{1,4}(?:\\.\\d+)?)\\s*(ms|s|m)", Pattern.CASE_INSENSITIVE);

    private final Map<String, String> values = new TreeMap<>();
    private final URI node;
    private final Optional<URI> router;
    private final int timeoutMillis;

    /**
     * Takes the properties that start with {@link #PREFIX}, and ignores the others.
     *
     * @throws IllegalArgumentException if one is unknown, missing or malformed
     */
    public Settings(Map<String, String> properties)
    {
        this(properties, System::getenv);
    }

    Settings(Map<String, String> properties, UnaryOperator<String> environment)
    {
        properties.forEach((name, value) -> {
            if (name.startsWith(PREFIX)) {
                check(KNOWN.contains(name), "Unknown setting %s (known: %s)", name, String.join(", ", KNOWN));
                values.put(name, substitute(name, value, environment).trim());
            }
        });
        values.values().removeIf(String::isEmpty);

        check(values.containsKey(NODE), "%s is not set: give it the URL of this machine's cache node, such as http://127.0.0.1:7070", NODE);
        check(values.containsKey(KEY_ID) == values.containsKey(KEY_SECRET), "Set both %s and %s, or neither", KEY_ID, KEY_SECRET);
        for (String name : Arrays.asList(KEY_ID, KEY_SECRET)) {
            check(get(name).orElse("").chars().noneMatch(Character::isISOControl), "%s has a control character in it", name);
        }
        node = parseUrl(NODE);
        router = get(ROUTER).map(value -> parseUrl(ROUTER));
        timeoutMillis = parseTimeout(get(TIMEOUT).orElse("5s"));
    }

    /**
     * Returns the properties that are left for the engine's own connector.
     */
    public static Map<String, String> others(Map<String, String> properties)
    {
        Map<String, String> others = new TreeMap<>(properties);
        others.keySet().removeIf(name -> name.startsWith(PREFIX));
        return others;
    }

    URI node()
    {
        return node;
    }

    Optional<URI> router()
    {
        return router;
    }

    /**
     * Returns how long a node may be silent before a read goes elsewhere.
     */
    int timeoutMillis()
    {
        return timeoutMillis;
    }

    Key key()
    {
        return get(KEY_ID).map(id -> new Key(id, values.get(KEY_SECRET))).orElse(Key.NONE);
    }

    Optional<String> get(String name)
    {
        return Optional.ofNullable(values.get(name));
    }

    @Override
    public boolean equals(Object other)
    {
        return other instanceof Settings && values.equals(((Settings) other).values);
    }

    @Override
    public int hashCode()
    {
        return values.hashCode();
    }

    // Trino leaves ${ENV:NAME} for each connector to replace.
    private static String substitute(String name, String value, UnaryOperator<String> environment)
    {
        StringBuffer result = new StringBuffer();
        Matcher variable = VARIABLE.matcher(value);
        while (variable.find()) {
            String replacement = environment.apply(variable.group(1));
            check(replacement != null, "%s names the environment variable %s, which is not set", name, variable.group(1));
            variable.appendReplacement(result, Matcher.quoteReplacement(replacement));
        }
        return variable.appendTail(result).toString();
    }

    private URI parseUrl(String name)
    {
        String message = format("%s must be a URL such as http://HOST:PORT or https://HOST:PORT, with nothing else in it", name);
        try {
            URI url = new URI(values.get(name).toLowerCase(Locale.ROOT).replaceFirst("/$", ""));
            check(url.getHost() != null && url.getPort() <= 65535 && url.toString().matches("https?://[^/?#@]+"), "%s", message);
            return url;
        }
        catch (URISyntaxException e) {
            throw new IllegalArgumentException(message); // the cause would show the value
        }
    }

    private static int parseTimeout(String value)
    {
        Matcher duration = DURATION.matcher(value);
        check(duration.matches(), "%s must be a duration such as 500ms or 5s", TIMEOUT);
        String unit = duration.group(2).toLowerCase(Locale.ROOT);
        int millis = (int) (Double.parseDouble(duration.group(1)) * (unit.equals("ms") ? 1 : unit.equals("s") ? 1_000 : 60_000));
        check(millis > 0, "%s must be at least 1ms", TIMEOUT);
        return millis;
    }

    private static void check(boolean condition, String message, Object... arguments)
    {
        if (!condition) {
            throw new IllegalArgumentException(format(message, arguments));
        }
    }
}

package io.lakecache.core;

import org.junit.jupiter.api.Test;

import java.net.URI;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

final class TestSettings
{
    @Test
    void takesWhatPeopleType()
    {
        Map<String, String> properties = Map.of(
                "lakecache.node", " HTTP://${ENV:IP}:7070/\r",
                "lakecache.router", "",
                "lakecache.timeout", "1.5 S",
                "lakecache.key-id", "trino",
                "lakecache.key-secret", "${ENV:SECRET}",
                "hive.metastore", "file");
        Settings settings = new Settings(properties, Map.of("IP", "127.0.0.5", "SECRET", "a$1\\")::get);
        assertEquals(URI.create("http://127.0.0.5:7070"), settings.node());
        assertEquals(Optional.empty(), settings.router());
        assertEquals(1500, settings.timeoutMillis());
        assertEquals("Authorization: Bearer trino:a$1\\\r\n", settings.key().bearer());
        assertEquals(Map.of("hive.metastore", "file"), Settings.others(properties));
    }

    @Test
    void refusalsNameTheCauseAndNoSecret()
    {
        assertRefused("lakecache.node", "", "lakecache.node is not set");
        assertRefused("lakecache.node", "127.0.0.1:7070", "lakecache.node must be a URL");
        assertRefused("lakecache.node", "http://id:hunter2@127.0.0.1:7070", "lakecache.node must be a URL");
        assertRefused("lakecache.router", "http://id:hunter2 @127.0.0.1", "lakecache.router must be a URL");
        assertRefused("lakecache.router", "http://127.0.0.1:70800", "lakecache.router must be a URL");
        assertRefused("lakecache.secret", "hunter2", "Unknown setting lakecache.secret (known: lakecache.node");
        assertRefused("lakecache.key-secret", "hunter2", "Set both");
        assertRefused("lakecache.key-secret", "hunter2${ENV:UNSET}", "variable UNSET");
        assertRefused("lakecache.timeout", "5", "a duration such as");
        assertRefused("lakecache.timeout", "0s", "at least 1ms");
        assertRefused("lakecache.tls.ca", "ca.pem", "need https://");
    }

    private static void assertRefused(String name, String value, String cause)
    {
        Map<String, String> properties = new HashMap<>(Map.of("lakecache.node", "http://127.0.0.1:7070"));
        properties.put(name, value);
        IllegalArgumentException e = assertThrows(IllegalArgumentException.class, () -> new Dialer(new Settings(properties, variable -> null)));
        assertTrue(e.getMessage().contains(cause), e.getMessage());
        assertFalse(e.getMessage().contains("hunter2"), e.getMessage());
        assertNull(e.getCause());
    }
}

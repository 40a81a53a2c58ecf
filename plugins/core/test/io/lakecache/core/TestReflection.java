package io.lakecache.core;

import org.junit.jupiter.api.Test;

import java.io.IOException;
import java.util.Optional;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

final class TestReflection
{
    @Test
    void forwarderPassesOnDefaultMethodsAndExceptions()
    {
        Source source = Forwarder.of(Source.class, new Stock()).build();
        assertEquals("the stock answer", source.addedLater());
        assertThrows(IOException.class, () -> source.open(-1, "a"));
        assertEquals(source, source);
    }

    @Test
    void argumentsAreFoundByType()
            throws IOException
    {
        Source source = Forwarder.of(Source.class, new Stock())
                .intercept("open", call -> {
                    call.set(String.class, call.get(String.class) + call.has(Integer.class) + call.has(Long.class));
                    return call.proceed();
                })
                .build();
        assertEquals("afalsetrue", source.open(1, "a"));
    }

    @Test
    void accessorsFitClassesAndRecords()
            throws ReflectiveOperationException
    {
        assertEquals("getter", Members.accessor(Stock.class, "path", String.class).apply(new Stock()));
        assertEquals("component", Members.accessor(Later.class, "path", String.class).apply(new Later("component")));
    }

    @Test
    void missingMembersAreNamed()
            throws ReflectiveOperationException
    {
        Stock stock = new Stock();
        Members.replace(stock, "delegate", Object.class, old -> Optional.of(old));
        assertEquals(Optional.of("inner"), Members.follow(stock, "delegate"));

        Exception e = assertThrows(NoSuchMethodException.class, () -> Members.accessor(Stock.class, "start", Long.class));
        assertTrue(e.getMessage().endsWith("Stock has neither start() nor getStart()"), e.getMessage());
        Members.requireGetter(Stock.class, "getPath", String.class);
        e = assertThrows(NoSuchMethodException.class, () -> Members.requireGetter(Stock.class, "getPath", long.class));
        assertTrue(e.getMessage().endsWith("Stock.getPath() doesn't return long"), e.getMessage());
        e = assertThrows(NoSuchFieldException.class, () -> Members.follow(stock, "injector"));
        assertTrue(e.getMessage().endsWith("Stock has no field injector"), e.getMessage());
        e = assertThrows(NoSuchFieldException.class, () -> Members.replace(stock, "delegate", String.class, old -> old));
        assertTrue(e.getMessage().endsWith("delegate is not a java.lang.String"), e.getMessage());
    }

    public interface Source
    {
        String open(long length, String name)
                throws IOException;

        default String addedLater()
        {
            return "the default";
        }
    }

    public record Later(String path)
    {
    }

    public static final class Stock
            implements Source
    {
        private final Object delegate = "inner";

        @Override
        public String open(long length, String name)
                throws IOException
        {
            if (length < 0) {
                throw new IOException("negative");
            }
            return name;
        }

        @Override
        public String addedLater()
        {
            return "the stock answer";
        }

        public String getPath()
        {
            return "getter";
        }
    }
}

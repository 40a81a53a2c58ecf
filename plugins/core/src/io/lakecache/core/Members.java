package io.lakecache.core;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.util.function.Function;
import java.util.function.UnaryOperator;

/**
 * Reaches what an engine's SPI doesn't offer. Plug-ins look every member up as a catalog starts, so that an engine
 * which lacks one is refused then, and not in the middle of a query.
 */
public final class Members
{
    private Members() {}

    /**
     * Finds {@code name()} or {@code getName()}: Trino's classes turn into records as releases go by.
     */
    public static <V> Function<Object, V> accessor(Class<?> owner, String name, Class<V> valueType)
            throws NoSuchMethodException
    {
        String getter = "get" + Character.toUpperCase(name.charAt(0)) + name.substring(1);
        for (Method method : owner.getMethods()) {
            if (method.getParameterCount() == 0 && (method.getName().equals(name) || method.getName().equals(getter))) {
                return target -> valueType.cast(call(method, target));
            }
        }
        throw new NoSuchMethodException(owner.getName() + " has neither " + name + "() nor " + getter + "()");
    }

    /**
     * Checks for a getter that the plug-in calls directly, and so needs with this very type.
     */
    public static void requireGetter(Class<?> owner, String name, Class<?> valueType)
            throws NoSuchMethodException
    {
        if (owner.getMethod(name).getReturnType() != valueType) {
            throw new NoSuchMethodException(owner.getName() + "." + name + "() doesn't return " + valueType.getName());
        }
    }

    /**
     * Follows private fields from one object to the next.
     */
    public static Object follow(Object start, String... fields)
            throws ReflectiveOperationException
    {
        Object current = start;
        for (String name : fields) {
            current = field(current, name).get(current);
        }
        return current;
    }

    /**
     * Replaces a private field. The owner must not be in use by other threads yet.
     */
    public static <V> void replace(Object owner, String name, Class<V> type, UnaryOperator<V> change)
            throws ReflectiveOperationException
    {
        Field field = field(owner, name);
        if (field.getType() != type) {
            throw new NoSuchFieldException(field + " is not a " + type.getName());
        }
        field.set(owner, change.apply(type.cast(field.get(owner))));
    }

    private static Field field(Object owner, String name)
            throws NoSuchFieldException
    {
        try {
            Field field = owner.getClass().getDeclaredField(name);
            field.setAccessible(true);
            return field;
        }
        catch (NoSuchFieldException e) {
            throw new NoSuchFieldException(owner.getClass().getName() + " has no field " + name);
        }
    }

    private static Object call(Method method, Object target)
    {
        try {
            return method.invoke(target);
        }
        catch (ReflectiveOperationException e) {
            throw new IllegalStateException("Cannot call " + method, e);
        }
    }
}

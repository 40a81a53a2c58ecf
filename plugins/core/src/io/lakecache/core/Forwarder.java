package io.lakecache.core;

import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.HashMap;
import java.util.Map;
import java.util.function.UnaryOperator;

import static java.util.Objects.requireNonNull;

/**
 * Wraps one of an engine's objects, and changes a few of its methods. The SPI gains methods and parameters with most
 * releases, nearly all with defaults. A forwarding class would run those defaults in silence; a proxy passes them on.
 */
public final class Forwarder<T>
{
    private final Class<T> type;
    private final T delegate;
    private final Map<String, Interceptor> interceptors = new HashMap<>();

    private Forwarder(Class<T> type, T delegate)
    {
        this.type = type;
        this.delegate = requireNonNull(delegate, "delegate is null");
    }

    public static <T> Forwarder<T> of(Class<T> type, T delegate)
    {
        return new Forwarder<>(type, delegate);
    }

    /**
     * Takes over every method of that name.
     */
    public Forwarder<T> intercept(String method, Interceptor interceptor)
    {
        interceptors.put(method, interceptor);
        return this;
    }

    /**
     * Changes what every method of that name returns.
     */
    public <R> Forwarder<T> transform(String method, Class<R> resultType, UnaryOperator<R> change)
    {
        return intercept(method, call -> change.apply(resultType.cast(call.proceed())));
    }

    public T build()
    {
        InvocationHandler handler = (proxy, method, arguments) -> {
            if (method.getName().equals("equals")) {
                return proxy == arguments[0];
            }
            Interceptor interceptor = interceptors.get(method.getName());
            return interceptor == null ? invoke(delegate, method, arguments) : interceptor.intercept(new Call(delegate, method, arguments));
        };
        return type.cast(Proxy.newProxyInstance(Forwarder.class.getClassLoader(), new Class<?>[] {type}, handler));
    }

    private static Object invoke(Object target, Method method, Object[] arguments)
            throws Throwable
    {
        try {
            return method.invoke(target, arguments);
        }
        catch (InvocationTargetException e) {
            throw e.getCause();
        }
    }

    public interface Interceptor
    {
        Object intercept(Call call)
                throws Throwable;
    }

    /**
     * A call on its way to the delegate. Arguments are found by type, since their positions change between releases.
     */
    public static final class Call
    {
        private final Object target;
        private final Method method;
        private final Object[] arguments;

        private Call(Object target, Method method, Object[] arguments)
        {
            this.target = target;
            this.method = method;
            this.arguments = arguments == null ? new Object[0] : arguments;
        }

        public boolean has(Class<?> type)
        {
            return indexOf(type) >= 0;
        }

        public <A> A get(Class<A> type)
        {
            return type.cast(arguments[indexOf(type)]);
        }

        public <A> void set(Class<A> type, A value)
        {
            arguments[indexOf(type)] = value;
        }

        public Class<?> returnType()
        {
            return method.getReturnType();
        }

        public Object proceed()
                throws Throwable
        {
            return invoke(target, method, arguments);
        }

        private int indexOf(Class<?> type)
        {
            for (int i = 0; i < arguments.length; i++) {
                if (type.isInstance(arguments[i])) {
                    return i;
                }
            }
            return -1;
        }
    }
}

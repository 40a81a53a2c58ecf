package io.lakecache.core;

import java.util.concurrent.ExecutorService;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;

import static java.util.concurrent.TimeUnit.MINUTES;

final class Threads
{
    private Threads() {}

    static ThreadFactory daemons(String name)
    {
        return task -> {
            Thread thread = new Thread(task, name);
            thread.setDaemon(true);
            return thread;
        };
    }

    /**
     * Returns a pool that has no threads while it is idle, and so needs no closing.
     */
    static ExecutorService pool(String name, int maxThreads)
    {
        ThreadPoolExecutor pool = new ThreadPoolExecutor(maxThreads, maxThreads, 1, MINUTES, new LinkedBlockingQueue<>(), daemons(name));
        pool.allowCoreThreadTimeOut(true);
        return pool;
    }
}

package io.lakecache.hadoop;

import io.lakecache.core.ReadContext;

/**
 * What the framework above the file system says of its jobs. A plain Hadoop client says nothing.
 */
class Jobs
{
    static Jobs detect()
    {
        try {
            Class.forName("org.apache.spark.TaskContext", false, Jobs.class.getClassLoader());
            return new SparkJobs();
        }
        catch (ClassNotFoundException e) {
            return new Jobs();
        }
    }

    /**
     * Returns the context of a file that this thread is opening.
     */
    ReadContext readContext()
    {
        return ReadContext.ofQuery("");
    }

    /**
     * Returns the host by which a scheduler knows this process, or the empty string if it runs no tasks.
     */
    String workerHost()
    {
        return "";
    }

    /**
     * Hears that this thread looks at files, and so may be about to submit a job that reads them.
     */
    void planning() {}
}

package io.lakecache.presto;

import com.facebook.presto.spi.ConnectorSplit;
import com.facebook.presto.spi.ConnectorTableLayoutHandle;
import com.facebook.presto.spi.SchemaTableName;
import io.lakecache.core.Section;

/**
 * How to read a stock connector's splits.
 */
interface TableFormat
{
    /**
     * Looks up the methods that the others call, which the JVM would do only in the middle of a query.
     */
    void checkFit()
            throws NoSuchMethodException;

    Section section(ConnectorSplit split);

    SchemaTableName table(ConnectorSplit split, ConnectorTableLayoutHandle layout);

    String partition(ConnectorSplit split);
}

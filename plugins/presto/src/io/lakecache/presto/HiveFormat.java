package io.lakecache.presto;

import com.facebook.presto.hive.HiveFileSplit;
import com.facebook.presto.hive.HiveSplit;
import com.facebook.presto.spi.ConnectorSplit;
import com.facebook.presto.spi.ConnectorTableLayoutHandle;
import com.facebook.presto.spi.SchemaTableName;
import io.lakecache.core.Section;

import static io.lakecache.core.Members.requireGetter;

final class HiveFormat
        implements TableFormat
{
    @Override
    public void checkFit()
            throws NoSuchMethodException
    {
        requireGetter(HiveSplit.class, "getFileSplit", HiveFileSplit.class);
        requireGetter(HiveSplit.class, "getDatabase", String.class);
        requireGetter(HiveSplit.class, "getTable", String.class);
        requireGetter(HiveSplit.class, "getPartitionName", String.class);
        requireGetter(HiveFileSplit.class, "getPath", String.class);
        requireGetter(HiveFileSplit.class, "getStart", long.class);
    }

    @Override
    public Section section(ConnectorSplit split)
    {
        HiveFileSplit file = ((HiveSplit) split).getFileSplit();
        return new Section(file.getPath(), file.getStart());
    }

    @Override
    public SchemaTableName table(ConnectorSplit split, ConnectorTableLayoutHandle layout)
    {
        return new SchemaTableName(((HiveSplit) split).getDatabase(), ((HiveSplit) split).getTable());
    }

    @Override
    public String partition(ConnectorSplit split)
    {
        return ((HiveSplit) split).getPartitionName();
    }
}

package io.lakecache.presto;

import com.facebook.presto.iceberg.IcebergSplit;
import com.facebook.presto.iceberg.IcebergTableLayoutHandle;
import com.facebook.presto.spi.ConnectorSplit;
import com.facebook.presto.spi.ConnectorTableLayoutHandle;
import com.facebook.presto.spi.SchemaTableName;
import io.lakecache.core.ReadContext;
import io.lakecache.core.Section;

final class IcebergFormat
        implements TableFormat
{
    @Override
    public Section section(ConnectorSplit split)
    {
        return new Section(((IcebergSplit) split).getPath(), ((IcebergSplit) split).getStart());
    }

    @Override
    public SchemaTableName table(ConnectorSplit split, ConnectorTableLayoutHandle layout)
    {
        return ((IcebergTableLayoutHandle) layout).getTable().getSchemaTableName();
    }

    @Override
    public String partition(ConnectorSplit split)
    {
        return ReadContext.partitionIn(((IcebergSplit) split).getPath());
    }
}

package io.lakecache.presto;

import com.facebook.presto.iceberg.IcebergSplit;
import com.facebook.presto.iceberg.IcebergTableHandle;
import com.facebook.presto.iceberg.IcebergTableLayoutHandle;
import com.facebook.presto.spi.ConnectorSplit;
import com.facebook.presto.spi.ConnectorTableLayoutHandle;
import com.facebook.presto.spi.SchemaTableName;
import io.lakecache.core.ReadContext;
import io.lakecache.core.Section;

import static io.lakecache.core.Members.requireGetter;

final class IcebergFormat
        implements TableFormat
{
    @Override
    public void checkFit()
            throws NoSuchMethodException
    {
        requireGetter(IcebergSplit.class, "getPath", String.class);
        requireGetter(IcebergSplit.class, "getStart", long.class);
        requireGetter(IcebergTableLayoutHandle.class, "getTable", IcebergTableHandle.class);
        requireGetter(IcebergTableHandle.class, "getSchemaTableName", SchemaTableName.class);
    }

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

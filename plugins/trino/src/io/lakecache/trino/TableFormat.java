package io.lakecache.trino;

import io.lakecache.core.ReadContext;
import io.lakecache.core.Version;
import io.trino.spi.connector.ConnectorSplit;
import io.trino.spi.connector.SchemaTableName;

import java.util.Arrays;
import java.util.Map;
import java.util.Optional;
import java.util.function.Function;

import static io.lakecache.core.Members.accessor;
import static java.util.stream.Collectors.joining;

/**
 * A stock connector, and how to read its splits.
 */
enum TableFormat
{
    HIVE("hive", "io.trino.plugin.hive.Hive") {
        @Override
        Function<Object, String> partition(Class<?> split)
                throws ReflectiveOperationException
        {
            return accessor(split, "partitionName", String.class);
        }

        @Override
        Function<Object, Optional<Version>> listedVersion(Class<?> split)
                throws ReflectiveOperationException
        {
            Function<Object, Long> length = accessor(split, "estimatedFileSize", Long.class);
            Function<Object, Long> modified = accessor(split, "fileModifiedTime", Long.class);
            return value -> Optional.of(Version.of(length.apply(value), modified.apply(value)));
        }
    },
    ICEBERG("iceberg", "io.trino.plugin.iceberg.Iceberg") {
        @Override
        Function<Object, String> partition(Class<?> split)
                throws ReflectiveOperationException
        {
            return accessor(split, "path", String.class).andThen(ReadContext::partitionIn);
        }
    },
    // Its splits have a time, but that is the writer's, from the log, and not the origin's.
    DELTA_LAKE("delta_lake", "io.trino.plugin.deltalake.DeltaLake") {
        @Override
        Function<Object, String> partition(Class<?> split)
                throws ReflectiveOperationException
        {
            return accessor(split, "partitionKeys", Object.class).andThen(keys -> ((Map<?, ?>) keys).entrySet().stream()
                    .map(key -> key.getKey() + "=" + ((Optional<?>) key.getValue())
                            .map(value -> value.toString().replace("/", "%2F"))
                            .orElse("__HIVE_DEFAULT_PARTITION__"))
                    .collect(joining("/")));
        }
    };

    private final String connectorName;
    private final String classPrefix;

    TableFormat(String connectorName, String classPrefix)
    {
        this.connectorName = connectorName;
        this.classPrefix = classPrefix;
    }

    static Optional<TableFormat> ofConnector(String name)
    {
        return Arrays.stream(values()).filter(format -> format.connectorName.equals(name)).findAny();
    }

    Accessors findAccessors()
            throws ReflectiveOperationException
    {
        Class<?> split = Class.forName(classPrefix + "Split");
        Class<?> table = Class.forName(classPrefix + "TableHandle");
        return new Accessors(
                split,
                accessor(split, "path", String.class),
                accessor(split, "start", Long.class),
                partition(split),
                listedVersion(split),
                accessor(table, "schemaTableName", SchemaTableName.class));
    }

    abstract Function<Object, String> partition(Class<?> split)
            throws ReflectiveOperationException;

    /**
     * A format that lists its files has their versions in its splits. The others never rewrite a file.
     */
    Function<Object, Optional<Version>> listedVersion(Class<?> split)
            throws ReflectiveOperationException
    {
        return value -> Optional.empty();
    }

    record Accessors(
            Class<?> splitClass,
            Function<Object, String> path,
            Function<Object, Long> start,
            Function<Object, String> partition,
            Function<Object, Optional<Version>> listedVersion,
            Function<Object, SchemaTableName> tableName)
    {
        boolean isDataSplit(ConnectorSplit split)
        {
            return splitClass.isInstance(split);
        }
    }
}

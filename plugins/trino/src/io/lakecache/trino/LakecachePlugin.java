package io.lakecache.trino;

import io.trino.spi.Plugin;
import io.trino.spi.connector.ConnectorFactory;

import java.util.ArrayList;
import java.util.List;
import java.util.ServiceLoader;

/**
 * Adds {@code lakecache_NAME} for the stock connector in whose folder the jar lies. Sharing that folder gives it the
 * connector's class loader, and so its splits and its file system.
 */
public final class LakecachePlugin
        implements Plugin
{
    @Override
    public Iterable<ConnectorFactory> getConnectorFactories()
    {
        List<ConnectorFactory> factories = new ArrayList<>();
        for (Plugin plugin : ServiceLoader.load(Plugin.class, getClass().getClassLoader())) {
            if (!(plugin instanceof LakecachePlugin)) {
                for (ConnectorFactory stock : plugin.getConnectorFactories()) {
                    TableFormat.ofConnector(stock.getName()).ifPresent(format -> factories.add(new CachingConnectorFactory(stock, format)));
                }
            }
        }
        if (factories.isEmpty()) {
            throw new IllegalStateException("lakecache-trino.jar belongs beside a stock connector's jars: in plugin/hive, plugin/iceberg or plugin/delta-lake");
        }
        return factories;
    }
}

package io.lakecache.presto;

import com.facebook.presto.spi.Plugin;
import com.facebook.presto.spi.connector.ConnectorFactory;

import java.util.ArrayList;
import java.util.List;
import java.util.ServiceLoader;

/**
 * Adds {@code lakecache_hive} or {@code lakecache_iceberg} for the stock connector in whose folder the jar lies.
 * Sharing that folder gives it the connector's class loader, and so its splits and its file system.
 */
public final class LakecachePlugin
        implements Plugin
{
    @Override
    public Iterable<ConnectorFactory> getConnectorFactories()
    {
        List<ConnectorFactory> factories = new ArrayList<>();
        for (Plugin plugin : ServiceLoader.load(Plugin.class, getClass().getClassLoader())) {
            if (plugin instanceof LakecachePlugin) {
                continue;
            }
            for (ConnectorFactory stock : plugin.getConnectorFactories()) {
                if (stock.getName().equals("hive-hadoop2")) {
                    factories.add(new CachingConnectorFactory("lakecache_hive", stock, new HiveFormat()));
                }
                else if (stock.getName().equals("iceberg")) {
                    factories.add(new CachingConnectorFactory("lakecache_iceberg", stock, new IcebergFormat()));
                }
            }
        }
        if (factories.isEmpty()) {
            throw new IllegalStateException("lakecache-presto.jar belongs beside a stock connector's jars: in plugin/hive-hadoop2 or plugin/iceberg");
        }
        return factories;
    }
}

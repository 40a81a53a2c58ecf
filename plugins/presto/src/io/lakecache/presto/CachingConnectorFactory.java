package io.lakecache.presto;

import com.facebook.presto.cache.CacheFactory;
import com.facebook.presto.spi.ConnectorHandleResolver;
import com.facebook.presto.spi.Node;
import com.facebook.presto.spi.NodeManager;
import com.facebook.presto.spi.PrestoException;
import com.facebook.presto.spi.connector.Connector;
import com.facebook.presto.spi.connector.ConnectorContext;
import com.facebook.presto.spi.connector.ConnectorFactory;
import com.facebook.presto.spi.connector.ConnectorNodePartitioningProvider;
import com.facebook.presto.spi.connector.ConnectorPageSourceProvider;
import com.facebook.presto.spi.connector.ConnectorSplitManager;
import io.lakecache.core.Cache;
import io.lakecache.core.Forwarder;
import io.lakecache.core.Members;
import io.lakecache.core.Settings;

import java.util.Arrays;
import java.util.List;
import java.util.Map;

import static com.facebook.presto.spi.StandardErrorCode.CONFIGURATION_INVALID;
import static com.facebook.presto.spi.StandardErrorCode.NOT_SUPPORTED;
import static java.lang.String.format;
import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

/**
 * Makes the stock connector, and wraps it so that its splits are placed and its page sources read through the cache.
 * Metadata, listings and writes are the stock connector's, untouched.
 */
final class CachingConnectorFactory
        implements ConnectorFactory
{
    private static final List<String> CLIENT_SIDE_ENCRYPTION = Arrays.asList("hive.s3.kms-key-id", "hive.s3.encryption-materials-provider");

    private final String name;
    private final ConnectorFactory stock;
    private final TableFormat tableFormat;

    CachingConnectorFactory(String name, ConnectorFactory stock, TableFormat tableFormat)
    {
        this.name = requireNonNull(name, "name is null");
        this.stock = requireNonNull(stock, "stock is null");
        this.tableFormat = requireNonNull(tableFormat, "tableFormat is null");
    }

    @Override
    public String getName()
    {
        return name;
    }

    // A connector's name has one class of split. The stock split inside is resolved under the stock name.
    @Override
    public ConnectorHandleResolver getHandleResolver()
    {
        return Forwarder.of(ConnectorHandleResolver.class, stock.getHandleResolver())
                .intercept("getSplitClass", call -> PlacedSplit.class)
                .build();
    }

    @Override
    public Connector create(String catalogName, Map<String, String> config, ConnectorContext context)
    {
        for (String property : CLIENT_SIDE_ENCRYPTION) {
            if (config.containsKey(property)) {
                throw new PrestoException(CONFIGURATION_INVALID, format("%s can't be used with %s: a cache node would serve ciphertext", property, name));
            }
        }
        Settings settings = new Settings(config);
        Connector connector = stock.create(catalogName, Settings.others(config), context);
        try {
            return wrap(connector, settings, context.getNodeManager());
        }
        catch (ReflectiveOperationException | LinkageError e) {
            connector.shutdown();
            throw new PrestoException(NOT_SUPPORTED, format("%s doesn't fit this Presto, so use connector.name=%s there: %s", name, stock.getName(), e), e);
        }
        catch (RuntimeException e) {
            connector.shutdown();
            throw e;
        }
    }

    private Connector wrap(Connector connector, Settings settings, NodeManager nodes)
            throws ReflectiveOperationException
    {
        tableFormat.checkFit();
        SplitFiles.checkFit();
        String worker = addressOf(nodes.getCurrentNode());
        // This is where Presto's own caches come between a reader and its file system.
        Object configuration = Members.follow(connector.getPageSourceProvider(), "delegate", "hdfsEnvironment", "hdfsConfiguration");
        Members.replace(configuration, "cacheFactory", CacheFactory.class, SplitFiles::install);

        Cache cache = Cache.start(settings, () -> worker);
        SplitPlacement placement = new SplitPlacement(
                cache.newPlacer(() -> nodes.getWorkerNodes().stream().map(CachingConnectorFactory::addressOf).collect(toSet())),
                tableFormat);
        PageSources pageSources = new PageSources(cache, tableFormat, worker);
        return Forwarder.of(Connector.class, connector)
                .transform("getSplitManager", ConnectorSplitManager.class, placement::wrap)
                .transform("getNodePartitioningProvider", ConnectorNodePartitioningProvider.class, SplitPlacement::unwrapForBuckets)
                .transform("getPageSourceProvider", ConnectorPageSourceProvider.class, pageSources::wrap)
                .intercept("shutdown", call -> {
                    cache.close();
                    return call.proceed();
                })
                .build();
    }

    private static String addressOf(Node node)
    {
        return node.getHostAndPort().toString();
    }
}

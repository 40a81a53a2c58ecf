package io.lakecache.trino;

import com.google.inject.Injector;
import io.lakecache.core.Cache;
import io.lakecache.core.Forwarder;
import io.lakecache.core.Members;
import io.lakecache.core.Settings;
import io.trino.filesystem.TrinoFileSystemFactory;
import io.trino.spi.Node;
import io.trino.spi.NodeManager;
import io.trino.spi.TrinoException;
import io.trino.spi.connector.Connector;
import io.trino.spi.connector.ConnectorContext;
import io.trino.spi.connector.ConnectorFactory;
import io.trino.spi.connector.ConnectorNodePartitioningProvider;
import io.trino.spi.connector.ConnectorPageSourceProvider;
import io.trino.spi.connector.ConnectorSplitManager;

import java.util.List;
import java.util.Map;

import static io.lakecache.core.Members.accessor;
import static io.trino.spi.StandardErrorCode.CONFIGURATION_INVALID;
import static io.trino.spi.StandardErrorCode.NOT_SUPPORTED;
import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toSet;

/**
 * Makes the stock connector, and wraps it so that its splits are placed and its page sources read through the cache.
 * Metadata, listings and writes are the stock connector's, untouched.
 */
final class CachingConnectorFactory
        implements ConnectorFactory
{
    private static final List<String> CLIENT_SIDE_ENCRYPTION = List.of("hive.s3.kms-key-id", "hive.s3.encryption-materials-provider");

    private final ConnectorFactory stock;
    private final TableFormat format;

    CachingConnectorFactory(ConnectorFactory stock, TableFormat format)
    {
        this.stock = requireNonNull(stock, "stock is null");
        this.format = requireNonNull(format, "format is null");
    }

    @Override
    public String getName()
    {
        return "lakecache_" + stock.getName();
    }

    @Override
    public Connector create(String catalogName, Map<String, String> config, ConnectorContext context)
    {
        for (String property : CLIENT_SIDE_ENCRYPTION) {
            if (config.containsKey(property)) {
                throw new TrinoException(CONFIGURATION_INVALID, "%s can't be used with %s: a cache node would serve ciphertext".formatted(property, getName()));
            }
        }
        Settings settings = new Settings(config);
        Connector connector = stock.create(catalogName, Settings.others(config), context);
        try {
            return wrap(connector, settings, context);
        }
        catch (ReflectiveOperationException | LinkageError e) {
            connector.shutdown();
            throw new TrinoException(
                    NOT_SUPPORTED,
                    "%s doesn't fit Trino %s, so use connector.name=%s there: %s".formatted(getName(), context.getSpiVersion(), stock.getName(), e),
                    e);
        }
        catch (RuntimeException e) {
            connector.shutdown();
            throw e;
        }
    }

    private Connector wrap(Connector connector, Settings settings, ConnectorContext context)
            throws ReflectiveOperationException
    {
        TableFormat.Accessors accessors = format.findAccessors();
        PageSources.checkMetricClasses();
        NodeManager nodes = context.getNodeManager();
        String worker = addressOf(currentNode(context));

        // The connector's parts all hold this one factory, which passes its calls on to a delegate.
        Injector injector = accessor(connector.getClass(), "injector", Injector.class).apply(connector);
        Members.replace(injector.getInstance(TrinoFileSystemFactory.class), "delegate", TrinoFileSystemFactory.class, SplitFiles::install);

        Cache cache = Cache.start(settings, () -> worker);
        SplitPlacement placement = new SplitPlacement(
                cache.newPlacer(() -> nodes.getWorkerNodes().stream().map(CachingConnectorFactory::addressOf).collect(toSet())),
                accessors);
        PageSources pageSources = new PageSources(cache, accessors, worker);
        return Forwarder.of(Connector.class, connector)
                .transform("getSplitManager", ConnectorSplitManager.class, placement::wrap)
                .transform("getNodePartitioningProvider", ConnectorNodePartitioningProvider.class, SplitPlacement::unwrapForBuckets)
                .transform("getPageSourceProvider", ConnectorPageSourceProvider.class, pageSources::wrap)
                .intercept("getPageSourceProviderFactory", call -> pageSources.wrapFactory(call.returnType(), call.proceed()))
                .intercept("shutdown", call -> {
                    cache.close();
                    return call.proceed();
                })
                .build();
    }

    // Later releases have moved it to the context.
    private static Node currentNode(ConnectorContext context)
            throws NoSuchMethodException
    {
        try {
            return accessor(ConnectorContext.class, "currentNode", Node.class).apply(context);
        }
        catch (NoSuchMethodException e) {
            return accessor(NodeManager.class, "currentNode", Node.class).apply(context.getNodeManager());
        }
    }

    private static String addressOf(Node node)
    {
        return node.getHostAndPort().toString();
    }
}

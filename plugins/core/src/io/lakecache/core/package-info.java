/**
 * What every engine's plug-in shares. It is Java 8, and needs nothing but the JDK.
 *
 * <p>A {@link io.lakecache.core.Cache} opens a {@link io.lakecache.core.CachedFile}, which reads one version of a file
 * from the worker's own node, then from a standby node, and lastly from the engine's own file system. A
 * {@link io.lakecache.core.Placer} asks the router where splits should run. No fault of the cache fails a read or a
 * placement, unless going on could mix two versions of a file.
 */
package io.lakecache.core;

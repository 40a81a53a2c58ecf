package io.lakecache.core;

import org.junit.jupiter.api.Test;

import java.util.Arrays;

import static java.util.stream.Collectors.joining;
import static org.junit.jupiter.api.Assertions.assertEquals;

final class TestMounts
{
    @Test
    void deepestMountHoldsALocation()
    {
        Mounts mounts = mounts("all=s3://lake", "sales=s3://lake/sales", "hdfs=hdfs://nn:8020/warehouse", "ha=hdfs://Lake", "local=file:///data");
        assertResolves(mounts, "S3A://lake/sales/a b%20c", "sales/a b%20c");
        assertResolves(mounts, "s3n://lake/sales_pii/a", "all/sales_pii/a");
        assertResolves(mounts, "hdfs://NN:8020/warehouse/a", "hdfs/a");
        assertResolves(mounts, "hdfs://Lake/a", "ha/a");
        assertResolves(mounts, "file:/data/a", "local/a");
        for (String outside : new String[] {"hdfs://lake/a", "hdfs://nn:8020/warehouse", "s3://lake2/a", "s3://lake", "gs://lake/a", "/data/a", ""}) {
            assertResolves(mounts, outside, "");
        }
    }

    @Test
    void driversSpellOnePlaceInSeveralWays()
    {
        Mounts mounts = mounts("az=abfss://box@acme.dfs.core.windows.net/w", "g=gs://lake", "web=swebhdfs://knox:8443");
        assertResolves(mounts, "abfs://box@Acme.dfs.core.windows.net/w/a", "az/a");
        assertResolves(mounts, "wasbs://box@acme.blob.core.windows.net/w/A.blob.b", "az/A.blob.b");
        assertResolves(mounts, "abfss://other@acme.dfs.core.windows.net/w/a", "");
        assertResolves(mounts, "gs://lake/a", "g/a");
        assertResolves(mounts, "swebhdfs://KNOX:8443/a", "web/a");
    }

    @Test
    void keysThatANodeWouldRefuseAreNotMounted()
    {
        for (String key : new String[] {"a//b", "a/../b", "./a", "a/", "a/..", "a\0"}) {
            assertResolves(mounts("all=s3://lake"), "s3://lake/" + key, "");
        }
        assertResolves(mounts("all=s3://lake"), "s3://lake/..a/.b", "all/..a/.b");
    }

    @Test
    void wildcardsYieldToNamesAndToLongerWildcards()
    {
        Mounts mounts = mounts("*=s3://*", "team-*=s3://corp-*-data/tables", "logs=s3://elsewhere");
        assertResolves(mounts, "s3://corp-red-data/tables/a", "team-red/a");
        assertResolves(mounts, "s3://corp-red-data/raw/a", "corp-red-data/raw/a");
        assertResolves(mounts, "s3://corp--data/tables/a", "corp--data/tables/a");
        assertResolves(mounts, "s3://elsewhere/a", "logs/a");
        assertResolves(mounts, "hdfs://nn/a", "");
        // Under these names a node would serve another bucket's bytes.
        assertResolves(mounts, "s3://logs/a", "");
        assertResolves(mounts, "s3://team-red/a", "");
    }

    private static void assertResolves(Mounts mounts, String location, String path)
    {
        assertEquals(path, mounts.resolve(location).orElse(""), location);
    }

    private static Mounts mounts(String... specs)
    {
        return new Mounts(Json.parse(Arrays.stream(specs)
                .map(spec -> "{\"name\":\"" + spec.replace("=", "\",\"uri\":\"") + "\"}")
                .collect(joining(",", "[", "]"))));
    }
}

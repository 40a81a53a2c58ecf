//go:build engines

package engines

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/internal/ctl/engineconfig"
	"github.com/lakecache/lakecache/test/engines/trino"
	"github.com/lakecache/lakecache/test/minio"
	"github.com/lakecache/lakecache/test/real/footer"
)

// A trinoSite has Trino on the first machine.
type trinoSite struct {
	*site
	engine       *trino.Server
	balancer     *balancer
	small, large *wideTable
}

func TestTrino(t *testing.T) {
	s := &trinoSite{site: newSite(t, origins{s3: true, hdfs: true}), small: smallGroups(), large: largeGroups()}
	s.balancer = newBalancer(t)
	s.engine = trino.Start(t, trino.Options{Host: ownHost, Catalogs: s.catalogs(ownHost)})
	defer linger(t)

	for _, connector := range []string{"hive", "iceberg"} {
		t.Run(connector+"-s3", func(t *testing.T) {
			schema := s.schema(t, connector, "s3")
			t.Run("tpch", schema.testTPCH)
			t.Run("overwrite", schema.testOverwrite)
			t.Run("other-node-killed", schema.testOtherNodeKilled)
			t.Run("writes", func(t *testing.T) { testWrites(t, schema, connector) })
			t.Run("digests", func(t *testing.T) { s.testDigests(t, schema, connector) })
		})
		t.Run(connector+"-hdfs", func(t *testing.T) {
			schema := s.schema(t, connector, "hdfs")
			t.Run("tpch", schema.testTPCH)
			t.Run("writes", func(t *testing.T) { testWrites(t, schema, connector) })
		})
	}
	t.Run("outside-the-mount", s.testOutsideTheMount)
	t.Run("multipart", s.testMultipart)
	t.Run("rolling-restart", s.testRollingRestart)
	t.Run("own-node-killed", s.testOwnNodeKilled)
	t.Run("origin-stopped", s.testOriginStopped)
	t.Run("cold-column", s.testColdColumn)
	t.Run("placement", s.testPlacement)
}

// catalogs gives two ways through the node on a host, one through the balancer, two around the
// cache, and two through the nodes of testOriginStopped.
func (s *trinoSite) catalogs(host string) map[string]trino.Catalog {
	direct := engineconfig.Setup{S3: strings.TrimPrefix(s.minio.Endpoint, "http://"), KeyID: minio.AccessKey, Secret: minio.SecretKey}
	return map[string]trino.Catalog{
		"hive":           {Connector: "hive", Setup: s.setup(host)},
		"iceberg":        {Connector: "iceberg", Setup: s.setup(host)},
		"balanced":       {Connector: "hive", Setup: s.setup(balancerHost)},
		"direct_hive":    {Connector: "hive", Setup: direct},
		"direct_iceberg": {Connector: "iceberg", Setup: direct},
		"outage_hive":    {Connector: "hive", Setup: engineconfig.Setup{S3: outageAddress}},
		"outage_iceberg": {Connector: "iceberg", Setup: engineconfig.Setup{S3: outageAddress}},
	}
}

// schema returns the schema of a connector's tables in "s3" or "hdfs". Its tables are made without
// the cache, as existing ones were.
func (s *trinoSite) schema(t *testing.T, connector, store string) *schema {
	s.engine.Query(t, "CREATE SCHEMA IF NOT EXISTS "+connector+"."+store)
	name := connector + "." + store
	return &schema{site: s.site, engine: s.engine, name: name, create: func(t *testing.T, table, partitionBy, query string) {
		t.Helper()
		s.engine.Query(t, "CREATE TABLE direct_"+name+"."+table+s.with(name, table, "PARQUET", partitionBy)+query)
	}}
}

// with returns the part of CREATE TABLE between the name and the query.
func (s *site) with(schema, table, format, partitionBy string) string {
	connector, store, _ := strings.Cut(schema, ".")
	uri := "s3://lake/" + connector + "/" + table
	if store == "hdfs" {
		uri = s.hdfsURI(connector + "/" + table)
	}
	if partitionBy != "" {
		partitionBy = "'" + partitionBy + "'"
	}
	if connector == "hive" {
		return fmt.Sprintf(" WITH (format = '%s', external_location = '%s', partitioned_by = ARRAY[%s]) AS ", format, uri, partitionBy)
	}
	return fmt.Sprintf(" WITH (format = '%s', location = '%s', partitioning = ARRAY[%s]) AS ", format, uri, partitionBy)
}

// testWrites reads the table after each statement, through the cache and around it. The partitions'
// names need escaping.
func testWrites(t *testing.T, s *schema, connector string) {
	const source = "SELECT o_orderkey, o_comment, o_orderpriority || ' 100%/&+' AS priority FROM tpch.tiny.orders"
	const summary = "SELECT priority, count(*), sum(o_orderkey), checksum(o_comment) FROM %s GROUP BY 1 ORDER BY 1"
	table := s.name + ".written"
	step := func(statement, holds string, session ...string) {
		t.Helper()
		s.engine.Query(t, statement, session...)
		want := fmt.Sprintf(summary, "(SELECT * FROM ("+source+") WHERE "+holds+")")
		if seen := s.measure(func() { s.expect(t, fmt.Sprintf(summary, table), want) }); seen.local+seen.peer+seen.origin == 0 {
			t.Error("the table wasn't read through the cache")
		}
		s.expect(t, fmt.Sprintf(summary, "direct_"+table), want)
	}
	step("CREATE TABLE "+table+s.with(s.name, "written", "ORC", "priority")+source+" WHERE o_orderkey < 1000", "o_orderkey < 1000")
	step("INSERT INTO "+table+" "+source+" WHERE o_orderkey >= 1000", "true")
	step("DELETE FROM "+table+" WHERE priority = '5-LOW 100%/&+'", "priority < '5'")
	if connector == "hive" {
		step("INSERT INTO "+table+" "+source+" WHERE o_orderkey < 500 AND o_orderpriority < '5'", "priority < '5' AND o_orderkey < 500",
			"hive.insert_existing_partitions_behavior=OVERWRITE")
		return
	}
	step("DELETE FROM "+table+" WHERE o_orderkey % 3 = 0", "priority < '5' AND o_orderkey % 3 > 0")
	step("ALTER TABLE "+table+" EXECUTE optimize", "priority < '5' AND o_orderkey % 3 > 0")
	s.engine.Query(t, "DROP TABLE "+table)
	// Iceberg refuses a location that holds any file.
	step("CREATE TABLE "+table+s.with(s.name, "written", "ORC", "priority")+source, "true")
}

// testOutsideTheMount checks that the rest of the namenode is still there, without the cache.
func (s *trinoSite) testOutsideTheMount(t *testing.T) {
	schema := s.schema(t, "hive", "hdfs")
	seen := s.measure(func() {
		s.engine.Query(t, "CREATE TABLE hive.hdfs.outside WITH (external_location = '"+s.hdfs.URI+"/elsewhere/nation') AS TABLE tpch.tiny.nation")
		schema.expect(t, "TABLE hive.hdfs.outside ORDER BY 1", "TABLE tpch.tiny.nation ORDER BY 1")
	})
	if seen != (traffic{}) {
		t.Errorf("the cache saw %+v", seen)
	}
}

// testMultipart writes a file larger than one part of an upload.
func (s *trinoSite) testMultipart(t *testing.T) {
	const source = "SELECT l_orderkey, l_linenumber, to_hex(sha512(to_utf8(l_comment))) || rpad('', 200, l_comment) AS text FROM tpch.tiny.lineitem"
	schema := s.schema(t, "hive", "s3")
	s.engine.Query(t, "CREATE TABLE hive.s3.large"+s.with(schema.name, "large", "TEXTFILE", "")+source, "hive.compression_codec=NONE")
	schema.expect(t, "SELECT count(*), checksum(text) FROM hive.s3.large", "SELECT count(*), checksum(text) FROM ("+source+")")
	schema.expect(t, `SELECT max("$file_size") > 16 * 1024 * 1024 FROM direct_hive.s3.large`, "SELECT true")
}

// testDigests compares the digests of Trino's files with pyarrow's reading of them.
func (s *trinoSite) testDigests(t *testing.T, schema *schema, connector string) {
	const source = `SELECT l_orderkey, l_linenumber, l_shipdate, l_comment || 'é' AS text, nullif(l_shipmode, 'AIR') AS mode,
		l_discount - 0.05 AS signed, CAST(l_tax AS real) AS tax, l_quantity > 25 AS many, to_utf8(l_shipinstruct) AS bytes,
		CAST(l_extendedprice - 50000 AS decimal(12, 2)) AS price, CAST(-l_extendedprice AS decimal(30, 6)) AS long_price,
		CAST(l_commitdate AS timestamp(3)) + l_linenumber * INTERVAL '1.001' SECOND AS moment, CAST(NULL AS bigint) AS nothing,
		ARRAY[l_partkey, l_suppkey] AS list, MAP(ARRAY[l_returnflag], ARRAY[l_quantity]) AS pairs,
		CAST(ROW(l_partkey, ROW(l_linestatus)) AS ROW(part bigint, line ROW(status varchar))) AS nested
		FROM tpch.tiny.lineitem`
	for _, format := range []string{"PARQUET", "ORC"} {
		table := "typed_" + strings.ToLower(format)
		catalog := "direct_" + connector
		s.engine.Query(t, "CREATE TABLE direct_"+schema.name+"."+table+s.with(schema.name, table, format, "")+source,
			catalog+".parquet_writer_block_size=1MB", catalog+"."+map[string]string{"hive": "orc_optimized_writer", "iceberg": "orc_writer"}[connector]+"_max_stripe_rows=15000")
		pruning := footer.Agree(t, schema.download(t, table)...)
		t.Logf("%s: %+v", format, pruning)
		if pruning.RuledOut == 0 {
			t.Errorf("%s: no group was ever ruled out", format)
		}
	}
}

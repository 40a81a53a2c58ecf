package names

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/lakecache/lakecache/lake"
)

func randomUUID(r *rand.Rand) string {
	return fmt.Sprintf("%08x-%04x-%04x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<16), r.IntN(1<<16), r.Int64N(1<<48))
}

func TestKinds(t *testing.T) {
	const query, n = "20240105_101500_00012_x7k2p", "00000000000000000010"
	kinds := map[Kind][]string{
		Unique: {
			"data/day=1/00000-12-UUID-0-00001.parquet", "data/00003-7-UUID-00001-deletes.orc", "data/00000-4-UUID-00001-deletes.puffin",
			"data/" + query + "-UUID.parquet", "metadata/UUID-m0.avro", "metadata/snap-6349911082237-1-UUID.avro",
			"metadata/00004-UUID.metadata.json", "metadata/00004-UUID.gz.metadata.json", "metadata/" + query + "-UUID.stats",
			"part-00000-UUID.c000.snappy.parquet", "deletion_vector_UUID.bin", "_change_data/cdc-00000-UUID.c000.snappy.parquet",
			"_delta_log/_sidecars/UUID.parquet", "_delta_log/" + n + ".checkpoint.UUID.json",
			"2024/01/05/UUID-0_1-22-33_20240105101500123.parquet",
			"bucket-0/data-UUID-0.orc", "manifest/manifest-UUID-0", "manifest/manifest-list-UUID-1", "index/index-UUID-0",
			"part-00007-UUID-c000.csv.gz", "part-00007-UUID_00003.c000.json", "part-UUID-12", "part-00000-tid-81-UUID-5-1-c000.txt",
			query + "_UUID", query + "_UUID.gz", "000003_0_UUID_" + query,
		},
		Log: {
			"_delta_log/" + n + ".json", "_delta_log/" + n + ".crc", "_delta_log/" + n + ".checkpoint.parquet",
			"_delta_log/" + n + ".checkpoint.0000000001.0000000003.parquet", "_delta_log/" + n + "." + n + ".compacted.json",
			"metadata/v3.metadata.json", "metadata/v3.gz.metadata.json", "snapshot/snapshot-12", "schema/schema-0", "_spark_metadata/9.compact",
		},
		Pointer: {
			"metadata/version-hint.text", "_delta_log/_last_checkpoint", "_delta_log/_last_vacuum_info",
			"_delta_log/_trino_meta/extended_stats.json", ".hoodie/hoodie.properties", ".hoodie/20240105101500123.commit",
			"2024/.UUID-0_20240105101500123.log.1_0-1-0", "delta_0000005_0000005/bucket_00000_flush_length",
			"snapshot/LATEST", "snapshot/EARLIEST", "branch/branch-b/snapshot/LATEST", "consumer/consumer-UUID", "tag/tag-daily",
		},
		Plain: {
			"UUID/data.parquet", "UUID/000000_0", "base_0000005/bucket_00000", "part-00000", "part-r-00000.gz", "report.csv", "LATEST",
			"users/UUID.json", "UUID", "export-UUID.csv", "d41d8cd98f00b204e9800998ecf8427e.parquet", "2024-01-05-10-15.parquet",
			".part-UUID-0.inprogress.UUID", "part-00000-UUID-c000.csv.tmp", "_temporary/0/part-00000-UUID-c000.parquet", "consumer/prices.csv",
		},
	}
	r := rand.New(rand.NewPCG(14, 1))
	for want, keys := range kinds {
		for _, key := range keys {
			for range 20 {
				table := []string{"s3://b", "hdfs://nn:8020/wh/s.db/t", "file:///t-" + randomUUID(r)}[r.IntN(3)]
				uri := table + "/" + strings.ReplaceAll(key, "UUID", randomUUID(r))
				if got := KindOf(uri); got != want {
					t.Fatalf("%s is of kind %d, want %d", uri, got, want)
				}
			}
		}
	}
}

func TestOnlyListingsOfPlainDataMayBeKept(t *testing.T) {
	// A key that ends in "/" is a common prefix, and one that ends in "/." a folder's marker.
	for keys, want := range map[string]bool{
		"t/d=1/000000_0 t/d=1/_SUCCESS":                 true,
		"t/. t/d=1/ t/d=2/":                             true,
		"metadata/t/a.csv":                              true,
		"":                                              false,
		"t/.":                                           false,
		"t/_delta_log/ t/a.parquet":                     false,
		"t/_delta_log/00000000000000000000.json":        false,
		"t/.hoodie/a.commit":                            false,
		"t/data/ t/metadata/":                           false,
		"t/metadata/a.avro":                             false,
		"t/elsewhere/00001-a.metadata.json":             false,
		"t/000000_0 t/delta_0000002_0000002_0000/":      false,
		"t/base_0000005_v0000019/bucket_00000":          false,
		"t/d=1/.hoodie_partition_metadata":              false,
		"t/d=1/a1-0_1-22-33_20240105101500123.parquet":  false,
		"t/snapshot/snapshot-1":                         false,
		"t/_temporary/0/part-0":                         false,
		"t/.hive-staging_hive_2024/-ext-10000/000000_0": false,
	} {
		var entries []lake.Entry
		for key := range strings.FieldsSeq(keys) {
			e := lake.Entry{Key: strings.TrimSuffix(key, ".")}
			if strings.HasSuffix(key, "/") {
				e.Mode = fs.ModeDir
			}
			entries = append(entries, e)
		}
		if got := PlainListing("file:///home/u/.lake", entries); got != want {
			t.Errorf("%q: got %v", keys, got)
		}
	}
	if PlainFolder("s3://b/t/_delta_log", "") || PlainFolder("s3://b/t/metadata", "") {
		t.Error("a mount's root hid a table's log")
	}
}

package engineconfig

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// A Plugin is the cache as an engine's plug-in sees it.
type Plugin struct {
	// Node and Router are the URLs of their --http ports.
	Node, Router string
	// KeyID and Secret are a client key. Empty ones are printed as placeholders.
	KeyID, Secret string
	// CAFile and ServerName are for TLS, and Keystore is for a cluster that asks for certificates.
	CAFile, ServerName, Keystore, KeystorePassword string
	// Mounts say which of Hadoop's schemes go through the plug-in.
	Mounts lake.Mounts
}

// connectors holds each engine's connectors, with the folders of their jars.
func connectors(engine string) [][2]string {
	switch engine {
	case "trino":
		return [][2]string{{"hive", "hive"}, {"iceberg", "iceberg"}, {"delta_lake", "delta-lake"}}
	case "presto":
		return [][2]string{{"hive", "hive-hadoop2"}, {"iceberg", "iceberg"}}
	}
	return nil
}

// PluginFiles returns the settings of an engine's plug-in, or none if it has no plug-in.
func PluginFiles(engine string, p Plugin) (files []File) {
	if engine == "spark" {
		return []File{{"spark-defaults.conf", p.sparkDefaults()}}
	}
	for _, c := range connectors(engine) {
		name, folder := c[0], c[1]
		files = append(files, File{name + ".properties", "# Copy lakecache-" + engine + ".jar into plugin/" + folder + "/, and replace the catalog's connector.name.\n" +
			"connector.name=lakecache_" + name + "\n" + p.lines("", "=")})
	}
	return files
}

func (p *Plugin) sparkDefaults() string {
	var schemes []string
	for m := range p.Mounts.All() {
		switch scheme, _, _ := m.Root(); scheme {
		case "file": // Spark's own files would go through the plug-in too
		case "s3":
			schemes = append(schemes, "s3a")
		case "abfss":
			schemes = append(schemes, "abfss", "abfs", "wasbs", "wasb")
		default:
			schemes = append(schemes, scheme)
		}
	}
	if slices.Sort(schemes); len(schemes) == 0 { // mounts may come later
		schemes = []string{"hdfs", "s3a"}
	}
	text := "# Copy lakecache-hadoop.jar into jars/.\n"
	for _, scheme := range slices.Compact(schemes) {
		text += "spark.hadoop.fs." + scheme + ".impl io.lakecache.hadoop.CachingFileSystem\n"
	}
	if slices.Contains(schemes, "gs") { // whose driver Hadoop's defaults may not name
		text += "spark.hadoop.fs.gs.lakecache.impl com.google.cloud.hadoop.fs.gcs.GoogleHadoopFileSystem\n"
	}
	text += p.lines("spark.hadoop.", " ") + "spark.sql.files.maxPartitionBytes 64m\n"
	if slices.Contains(schemes, "s3a") { // whose own factory refuses a wrapped file system
		text += "spark.hadoop.mapreduce.outputcommitter.factory.scheme.s3a org.apache.hadoop.mapreduce.lib.output.FileOutputCommitterFactory\n"
	}
	if slices.Contains(schemes, "hdfs") {
		text += "# To write Hive's own tables, set fs.hdfs.impl to io.lakecache.hadoop.CachingDistributedFileSystem instead.\n"
	}
	return text
}

func (p *Plugin) lines(prefix, separator string) string {
	var text strings.Builder
	for _, setting := range [][2]string{
		{"node", p.Node}, {"router", p.Router},
		{"key-id", cmp.Or(p.KeyID, "MY_KEY_ID")}, {"key-secret", cmp.Or(p.Secret, "MY_KEY_SECRET")},
		{"tls.ca", p.CAFile}, {"tls.server-name", p.ServerName}, {"tls.keystore", p.Keystore}, {"tls.keystore-password", p.KeystorePassword},
	} {
		if name, value := setting[0], setting[1]; value != "" {
			// Only a key needs its colons escaped, and URLs read better without.
			text.WriteString(prefix + "lakecache." + name + separator + strings.ReplaceAll(escapeProperty(value), `\:`, ":") + "\n")
		}
	}
	return text.String()
}

package hdfs

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// configure picks the namenodes' ports and writes ConfDir. Each server is started with its own
// name in the Java property "server".
func (c *Cluster) configure() error {
	count := 1
	if c.opts.HA {
		count = 2
	}
	for range count {
		for _, addresses := range []*[]string{&c.Namenodes, &c.WebHDFS} {
			address, err := c.reservePort()
			if err != nil {
				return err
			}
			*addresses = append(*addresses, address)
		}
	}
	for i, address := range c.Namenodes {
		if c.opts.ForeignUser {
			c.Namenodes[i] = strings.Replace(address, "127.0.0.1", "LOCALHOST", 1)
		}
	}
	c.URI = "hdfs://" + c.Namenodes[0]
	site := map[string]string{
		"dfs.blocksize":                         strconv.FormatInt(c.opts.BlockBytes, 10),
		"dfs.replication":                       strconv.Itoa(cmp.Or(c.opts.Replication, min(c.opts.Datanodes, 3))),
		"dfs.heartbeat.interval":                "1",
		"dfs.namenode.name.dir":                 "file://" + c.dir + "/${server}",
		"dfs.namenode.http-address":             c.WebHDFS[0],
		"dfs.namenode.fs-limits.min-block-size": "512",
		"dfs.namenode.acls.enabled":             "true",
		"dfs.namenode.ec.system.default.policy": XOR,
		"dfs.namenode.safemode.extension":       "0",
		"dfs.datanode.data.dir":                 "file://" + c.dir + "/${server}",
		"dfs.datanode.hostname":                 "localhost",
		"dfs.datanode.address":                  "127.0.0.1:0",
		"dfs.datanode.http.address":             "127.0.0.1:0",
		"dfs.datanode.ipc.address":              "127.0.0.1:0",

		// Its debug lines can describe an edit that has been reused, and throw.
		"dfs.namenode.edits.asynclogging": "false",
		// Tests write in bursts to few datanodes, which must not be passed over as too busy.
		"dfs.namenode.redundancy.considerLoad": "false",
	}
	if c.opts.HA {
		c.URI = "hdfs://" + nameservice
		c.addHASettings(site)
	}
	core := map[string]string{
		"fs.defaultFS":                      c.URI,
		"fs.hdfs.impl":                      "org.apache.hadoop.hdfs.DistributedFileSystem",
		"hadoop.tmp.dir":                    filepath.Join(c.dir, "tmp"),
		"ipc.client.connect.retry.interval": "200",
	}
	if c.opts.Kerberos != "" {
		c.addKerberosSettings(core, site)
	}
	maps.Copy(core, c.opts.Settings)

	// The jar has no web pages, but Jetty wants their folders.
	for _, dir := range []string{"conf/webapps/hdfs", "conf/webapps/datanode", "conf/webapps/static", "edits", "tmp"} {
		if err := os.MkdirAll(filepath.Join(c.dir, dir), 0o755); err != nil {
			return err
		}
	}
	if err := writeSettings(filepath.Join(c.ConfDir, "core-site.xml"), core); err != nil {
		return err
	}
	return writeSettings(filepath.Join(c.ConfDir, "hdfs-site.xml"), site)
}

func (c *Cluster) addHASettings(site map[string]string) {
	delete(site, "dfs.namenode.http-address")
	site["dfs.nameservices"] = nameservice
	site["dfs.ha.namenodes."+nameservice] = "nn0,nn1"
	site["dfs.ha.namenode.id"] = "${server}"
	site["dfs.namenode.shared.edits.dir"] = "file://" + c.dir + "/edits"
	site["dfs.client.failover.proxy.provider."+nameservice] = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider"
	for i := range c.Namenodes {
		site[fmt.Sprintf("dfs.namenode.rpc-address.%s.nn%d", nameservice, i)] = c.Namenodes[i]
		site[fmt.Sprintf("dfs.namenode.http-address.%s.nn%d", nameservice, i)] = c.WebHDFS[i]
	}
}

func writeSettings(file string, settings map[string]string) error {
	type property struct {
		Name  string `xml:"name"`
		Value string `xml:"value"`
	}
	var document struct {
		XMLName    xml.Name   `xml:"configuration"`
		Properties []property `xml:"property"`
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		document.Properties = append(document.Properties, property{name, settings[name]})
	}
	text, err := xml.MarshalIndent(document, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o644)
}

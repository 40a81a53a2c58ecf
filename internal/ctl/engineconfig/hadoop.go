package engineconfig

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/lakecache/lakecache/lake"
)

// hadoopSettings returns a ViewFs mount table for each namenode, which sends the mounted folders to
// WebHDFS and the rest to the namenode. It is empty if there is no such folder.
func (s *Setup) hadoopSettings() (map[string]string, error) {
	settings := map[string]string{}
	namenodes := map[string]string{} // by table
	for m := range s.Mounts.All() {
		scheme, namenode, folder := m.Root()
		if scheme != "hdfs" || s.WebHDFS == "" || s.covered(m) {
			continue
		}
		table := (&url.URL{Host: namenode}).Hostname()
		if table == "" {
			return nil, fmt.Errorf("mount %s names no namenode: write it as the tables' locations do, such as hdfs://namenode:8020%s", m.Name, folder)
		}
		if other, ok := namenodes[table]; ok && other != namenode {
			return nil, fmt.Errorf("the namenodes %s and %s differ only in their ports, and Hadoop's mount tables go by the host", other, namenode)
		}
		namenodes[table] = namenode

		prefix, target := "fs.viewfs.mounttable."+table+".", "webhdfs://"+s.WebHDFS+"/"+m.Name
		if s.TLS {
			target = "s" + target
		}
		if folder == "" { // Hadoop allows no link at the root
			settings[prefix+"linkFallback"] = target
		} else {
			settings[prefix+"link."+folder] = target
			settings[prefix+"linkFallback"] = "hdfs://" + namenode + "/"
		}
		settings["fs.hdfs.impl"] = "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"
		settings["fs.viewfs.overload.scheme.target.hdfs.impl"] = "org.apache.hadoop.hdfs.DistributedFileSystem"
		// A client that uses Kerberos otherwise refuses a WebHDFS server that doesn't.
		settings["ipc.client.fallback-to-simple-auth-allowed"] = "true"
	}
	return settings, nil
}

// covered reports whether m is inside another mount. Hadoop before 3.3.5 refuses nested links.
func (s *Setup) covered(m *lake.Mount) bool {
	for other := range s.Mounts.All() {
		if strings.HasPrefix(m.URI, other.URI+"/") {
			return true
		}
	}
	return false
}

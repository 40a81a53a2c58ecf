// Package hdfs runs a real Apache HDFS (Hadoop 3.1.3) on loopback, for tests. It needs
// "test/install.sh trino", whose package holds the server classes, and "kerberos" for that option.
//
// The servers end, and their folder goes, even if the test process is killed.
package hdfs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
)

const (
	nameservice  = "lake"
	startTimeout = 4 * time.Minute // generous, for a busy machine
)

// Options describe a cluster. The zero value is one namenode and one datanode.
type Options struct {
	// BlockBytes is the default block size: 1 MiB unless given, so that small files have many blocks.
	BlockBytes int64
	// Datanodes is their number. Each block is on Replication of them, by default on up to three.
	Datanodes, Replication int
	// HA starts two namenodes, of which number 0 is active. Failover is by [Cluster.Promote].
	HA bool
	// Kerberos turns Kerberos on, at "authentication", "integrity" or "privacy".
	Kerberos string
	// ForeignUser puts [Cluster.Principal] in a realm of its own, which the servers' realm trusts, and
	// names the namenodes as "hdfs/_HOST" on LOCALHOST.
	ForeignUser bool
	// TicketLifetime limits the tickets of [Cluster.Principal], which can't be renewed.
	TicketLifetime time.Duration
	// Settings are added to core-site.xml.
	Settings map[string]string
}

// A Cluster is a running HDFS. Its root folder is open to all. Without Kerberos, the user that
// runs the test is its superuser.
type Cluster struct {
	// URI is "hdfs://127.0.0.1:PORT", or with HA "hdfs://lake".
	URI string
	// ConfDir is a HADOOP_CONF_DIR for clients.
	ConfDir string
	// Namenodes holds the RPC address of each namenode, and WebHDFS its HTTP address, as HOST:PORT.
	// The first WebHDFS request takes seconds.
	Namenodes, WebHDFS []string
	// With Kerberos: a file for KRB5_CONFIG, and an ordinary user with its keytab.
	Krb5Config, Principal, Keytab string

	opts      Options
	dir       string
	classPath string
	reserved  []net.Listener
	janitor   *process
	servers   []*process
	namenodes []*process
	datanodes []*process
}

// Start returns once the cluster takes writes. The caller must Stop it.
func Start(opts Options) (*Cluster, error) {
	opts.BlockBytes = cmp.Or(opts.BlockBytes, 1<<20)
	opts.Datanodes = cmp.Or(opts.Datanodes, 1)
	dir, err := os.MkdirTemp("", "lakecache-hdfs-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{opts: opts, dir: dir, ConfDir: filepath.Join(dir, "conf")}
	if err := c.start(); err != nil {
		c.Stop()
		return nil, fmt.Errorf("starting HDFS: %w", err)
	}
	return c, nil
}

func (c *Cluster) start() (err error) {
	if c.janitor, err = startJanitor(c.dir); err != nil {
		return err
	}
	if c.classPath, err = classPath(c.ConfDir); err != nil {
		return err
	}
	if c.opts.Kerberos != "" {
		if err := c.startKDC(); err != nil {
			return err
		}
	}
	if err := c.configure(); err != nil {
		return err
	}
	if err := c.startServers(); err != nil {
		return err
	}
	for _, address := range c.WebHDFS {
		if err := c.waitFor("the datanodes to register", func() error { return c.checkReady(address) }); err != nil {
			return err
		}
	}
	if c.opts.HA {
		if err := c.Promote(0); err != nil {
			return err
		}
	}
	return c.waitFor("a first write", c.checkWritable)
}

func (c *Cluster) startServers() error {
	const namenode = "org.apache.hadoop.hdfs.server.namenode.NameNode"
	c.datanodes = make([]*process, c.opts.Datanodes)
	for i := range c.datanodes {
		if err := c.startDatanode(i); err != nil {
			return err
		}
	}
	if err := c.run(c.java("-Dserver=nn0", namenode, "-format", "-force")...); err != nil {
		return err
	}
	if c.opts.HA {
		if err := os.CopyFS(filepath.Join(c.dir, "nn1"), os.DirFS(filepath.Join(c.dir, "nn0"))); err != nil {
			return err
		}
	}
	c.releasePorts()
	for i := range c.Namenodes {
		name := "nn" + strconv.Itoa(i)
		p, err := c.serve(name, c.java("-Dserver="+name, namenode)...)
		if err != nil {
			return err
		}
		c.namenodes = append(c.namenodes, p)
	}
	return nil
}

// waitFor repeats a check until it passes or a server ends.
func (c *Cluster) waitFor(what string, check func() error) error {
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(100 * time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		for _, p := range c.servers {
			if p.ended() && !p.killed {
				return fmt.Errorf("a server ended while waiting for %s:\n%s", what, p.logTail())
			}
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("waiting for %s: %w\n%s", what, err, c.servers[len(c.servers)-1].logTail())
		}
	}
}

// bean reads one of a namenode's JMX beans.
func bean(httpAddress, name string, into any) error {
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + httpAddress + "/jmx?qry=Hadoop:service=NameNode,name=" + name)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	return json.NewDecoder(response.Body).Decode(into)
}

func (c *Cluster) checkReady(httpAddress string) error {
	var state struct {
		Beans []struct {
			NumLiveDataNodes int
			FSState          string
		}
	}
	if err := bean(httpAddress, "FSNamesystemState", &state); err != nil {
		return err
	}
	if len(state.Beans) == 0 || state.Beans[0].NumLiveDataNodes < c.opts.Datanodes || state.Beans[0].FSState != "Operational" {
		return fmt.Errorf("the namenode's state is %+v", state.Beans)
	}
	return nil
}

// checkWritable waits out the moment between a datanode's registration and its first heartbeat.
func (c *Cluster) checkWritable() error {
	client, err := c.Client()
	if err != nil {
		return err
	}
	defer client.Close()
	return errors.Join(client.Chmod("/", 0o777), Folder{client, "/"}.Put("probe", []byte{1}), client.RemoveAll("/probe"))
}

// Client returns a new client that acts as the superuser. The caller closes it.
func (c *Cluster) Client() (*hdfs.Client, error) {
	settings, err := hadoopconf.Load(c.ConfDir)
	if err != nil {
		return nil, err
	}
	me, err := user.Current()
	if err != nil {
		return nil, err
	}
	options := hdfs.ClientOptionsFromConf(settings)
	options.User, options.NamenodeReadTimeout = me.Username, time.Minute
	if c.opts.Kerberos != "" {
		options.KerberosServicePrincipleName = serverPrincipal
		if options.KerberosClient, err = c.superuser(); err != nil {
			return nil, err
		}
	}
	return hdfs.NewClient(options)
}

// Tool runs one of Hadoop's commands as the superuser, such as
// Tool("org.apache.hadoop.fs.FsShell", "-ls", "/").
func (c *Cluster) Tool(class string, args ...string) error {
	return c.run(c.java(append([]string{class}, args...)...)...)
}

// Promote makes a namenode the active one. The other must be a standby, or dead.
func (c *Cluster) Promote(namenode int) error {
	return c.Tool("org.apache.hadoop.hdfs.tools.DFSHAAdmin", "-transitionToActive", "--forceactive", "nn"+strconv.Itoa(namenode))
}

// KillNamenode is kill -9.
func (c *Cluster) KillNamenode(i int) { c.namenodes[i].kill() }

// Stop kills the servers and deletes their files.
func (c *Cluster) Stop() {
	c.releasePorts()
	for _, p := range c.servers {
		p.kill()
	}
	os.RemoveAll(c.dir)
	if c.janitor != nil {
		c.janitor.kill()
	}
}

// reservePort returns a free address, which stays taken until releasePorts. It is below the ports that Linux
// hands out, so no connection takes it while a server starts.
func (c *Cluster) reservePort() (address string, err error) {
	for range 100 {
		var l net.Listener
		if l, err = net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(20_000+rand.N(12_000))); err == nil {
			c.reserved = append(c.reserved, l)
			return l.Addr().String(), nil
		}
	}
	return "", err
}

func (c *Cluster) releasePorts() {
	for _, l := range c.reserved {
		l.Close()
	}
	c.reserved = nil
}

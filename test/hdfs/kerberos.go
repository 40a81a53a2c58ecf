package hdfs

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	krb "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

const (
	realm           = "LAKECACHE.TEST"
	foreignRealm    = "USERS.TEST"
	serverPrincipal = "hdfs/localhost"
	webPrincipal    = "HTTP/localhost"
)

// realmSettings serves the KDC and its clients.
const realmSettings = `[libdefaults]
 default_realm = %[1]s
 dns_lookup_kdc = false
 dns_lookup_realm = false
 dns_canonicalize_hostname = false
 rdns = false
 udp_preference_limit = 1
[kdcdefaults]
 kdc_listen = %[2]s
 kdc_tcp_listen = %[2]s
[realms]
 %[1]s = {
  kdc = %[2]s
  database_name = %[3]s/principals
  key_stash_file = %[3]s/stash
 }
 %[4]s = {
  kdc = %[2]s
  database_name = %[3]s/users
  key_stash_file = %[3]s/users-stash
 }
`

func (c *Cluster) serverKeytab() string { return filepath.Join(c.dir, "server.keytab") }

func (c *Cluster) userRealm() string {
	if c.opts.ForeignUser {
		return foreignRealm
	}
	return realm
}

func (c *Cluster) startKDC() error {
	address, err := c.reservePort()
	if err != nil {
		return err
	}
	c.Krb5Config, c.Keytab = filepath.Join(c.dir, "krb5.conf"), filepath.Join(c.dir, "user.keytab")
	c.Principal = "cache@" + c.userRealm()
	if err := os.WriteFile(c.Krb5Config, fmt.Appendf(nil, realmSettings, realm, address, c.dir, foreignRealm), 0o644); err != nil {
		return err
	}
	kdc := []string{"krb5kdc", "-n"}
	for _, r := range slices.Compact([]string{realm, c.userRealm()}) {
		if err := c.run("kdb5_util", "-r", r, "create", "-s", "-P", "test-only"); err != nil {
			return fmt.Errorf("run test/install.sh kerberos first: %w", err)
		}
		if err := c.run("kadmin.local", "-r", r, "addprinc", "-pw", "test-only", "krbtgt/"+realm+"@"+foreignRealm); err != nil {
			return err
		}
		kdc = append(kdc, "-r", r)
	}
	lifetime := fmt.Sprintf("%d seconds", int(cmp.Or(c.opts.TicketLifetime, time.Hour).Seconds()))
	for _, request := range [][]string{
		{realm, "addprinc", "-randkey", serverPrincipal},
		{realm, "addprinc", "-randkey", webPrincipal},
		{realm, "ktadd", "-k", c.serverKeytab(), serverPrincipal, webPrincipal},
		{c.userRealm(), "addprinc", "-randkey", "-maxlife", lifetime, "-allow_renewable", "+requires_preauth", c.Principal},
		{c.userRealm(), "ktadd", "-k", c.Keytab, c.Principal},
	} {
		if err := c.run(append([]string{"kadmin.local", "-r"}, request...)...); err != nil {
			return err
		}
	}
	c.releasePorts()
	if _, err := c.serve("kdc", kdc...); err != nil {
		return err
	}
	// This ticket is also the one that Tool runs under.
	return c.waitFor("the KDC", func() error { return c.run("kinit", "-kt", c.serverKeytab(), serverPrincipal) })
}

// Kinit puts a new ticket for [Cluster.Principal] in a ticket cache file.
func (c *Cluster) Kinit(file string) error {
	return c.run("kinit", "-c", "FILE:"+file, "-kt", c.Keytab, c.Principal)
}

// RotateKey gives [Cluster.Principal] a new key, and adds it to [Cluster.Keytab].
func (c *Cluster) RotateKey() error {
	return c.run("kadmin.local", "-r", c.userRealm(), "ktadd", "-k", c.Keytab, c.Principal)
}

func (c *Cluster) addKerberosSettings(core, site map[string]string) {
	core["hadoop.security.authentication"] = "kerberos"
	core["hadoop.rpc.protection"] = c.opts.Kerberos
	site["dfs.data.transfer.protection"] = c.opts.Kerberos
	site["dfs.encrypt.data.transfer.cipher.suites"] = "AES/CTR/NoPadding"
	site["dfs.block.access.token.enable"] = "true"
	site["ignore.secure.ports.for.testing"] = "true"
	for _, server := range []string{"namenode", "datanode"} {
		site["dfs."+server+".kerberos.principal"] = serverPrincipal + "@" + realm
		site["dfs."+server+".keytab.file"] = c.serverKeytab()
	}
	if c.opts.ForeignUser {
		site["dfs.namenode.kerberos.principal"] = "hdfs/_HOST@" + realm
		core["hadoop.security.auth_to_local"] = "RULE:[1:$1] DEFAULT"
	}
	site["dfs.web.authentication.kerberos.principal"] = webPrincipal + "@" + realm
	site["dfs.web.authentication.kerberos.keytab"] = c.serverKeytab()
}

func (c *Cluster) superuser() (*krb.Client, error) {
	realms, err := config.Load(c.Krb5Config)
	if err != nil {
		return nil, err
	}
	keys, err := keytab.Load(c.serverKeytab())
	if err != nil {
		return nil, err
	}
	return krb.NewWithKeytab(serverPrincipal, realm, keys, realms, krb.DisablePAFXFAST(true)), nil
}

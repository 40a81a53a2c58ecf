package daemon

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/lakecache/lakecache/internal/cli"
	"github.com/lakecache/lakecache/lake"
)

// Common holds the flags of both daemons.
type Common struct {
	cli.Standard

	Join      []string `group:"Cluster" placeholder:"HOST:PORT" help:"Gossip address of a member to join; repeatable. A name may stand for many."`
	Cluster   string   `group:"Cluster" default:"lakecache" help:"Name that keeps clusters apart."`
	Advertise string   `group:"Cluster" placeholder:"HOST" help:"Address at which others reach this process, if it listens on all (default: the first private one)."`

	StallTimeout time.Duration `group:"Cluster" default:"400ms" help:"How long a node may answer nothing before reads from it go elsewhere."`

	SecretFile    string `group:"Trust" guard:"" placeholder:"FILE" help:"Cluster secrets, one a line, the first in use. Reloaded when it changes."`
	Keys          string `group:"Trust" guard:"" placeholder:"FILE" help:"Client keys, in YAML. Reloaded when it changes."`
	Insecure      bool   `group:"Trust" help:"Listen beyond loopback without both a secret and keys."`
	TLSCert       string `group:"Trust" guard:"" name:"tls-cert" placeholder:"FILE" help:"Certificate that turns TLS on for every listener. Reloaded when it changes."`
	TLSKey        string `group:"Trust" guard:"" name:"tls-key" placeholder:"FILE" help:"The certificate's private key."`
	TLSCA         string `group:"Trust" guard:"" name:"tls-ca" placeholder:"FILE" help:"Authorities to trust (default: the system's)."`
	TLSClientAuth bool   `group:"Trust" guard:"" name:"tls-client-auth" help:"Require a certificate from --tls-ca of every caller."`
	TLSServerName string `group:"Trust" name:"tls-server-name" placeholder:"NAME" help:"Name that members' certificates bear (default: the address dialled)."`
	AuditLog      string `group:"Trust" guard:"" placeholder:"FILE" help:"File to which reads, writes and refusals are appended as JSON, or - for standard output."`

	MaxConnections int           `group:"Process" default:"4096" help:"Most open connections on each listener."`
	IdleTimeout    time.Duration `group:"Process" default:"1m" help:"How long a client may leave an answer unread, or a body unsent."`
	DrainDelay     time.Duration `group:"Process" default:"0s" help:"How long to go on serving after going unready, so that balancers notice."`
	DrainTimeout   time.Duration `group:"Process" default:"20s" help:"How long requests under way may take to finish at a stop."`
	LogLevel       string        `group:"Process" default:"info" enum:"debug,info,warn,error" help:"One of ${enum}."`
	LogFormat      string        `group:"Process" default:"text" enum:"text,json" help:"One of ${enum}."`
}

// NodeFlags holds the flags of cachenode.
type NodeFlags struct {
	Mount           []string        `group:"Origins" sep:"\n" placeholder:"NAME=URI" help:"What to cache: hdfs://, s3://, gs://, abfss://, webhdfs:// or a folder; repeatable. A URI may end in ?option=value&..."`
	RevalidateAfter revalidateAfter `group:"Origins" default:"1s" help:"How long a file's version is trusted: a duration, 0 or never."`
	ImmutableFor    time.Duration   `group:"Origins" default:"0s" help:"How long the version of a file that is never rewritten is trusted, such as 1h; 0 is off."`
	Immutable       []string        `group:"Origins" sep:"\n" placeholder:"GLOB" help:"More files that are never rewritten, such as *.orc; repeatable."`
	ListFor         time.Duration   `group:"Origins" default:"0s" help:"How long a listing of a plain data folder is kept, such as 30s; 0 is off."`
	StaleIfError    time.Duration   `group:"Origins" default:"0s" help:"How long after it was last current a file is served while the origin fails, such as 1h; 0 is off."`
	OriginRequests  int             `group:"Origins" default:"32" help:"Most reads, and most stats, under way on each mount."`
	InFlight        lake.Size       `group:"Origins" default:"256MiB" help:"Memory for origin reads under way."`
	HadoopConfDir   string          `group:"Origins" env:"LAKECACHE_HADOOP_CONF_DIR,HADOOP_CONF_DIR" placeholder:"DIR" help:"Folder of core-site.xml and hdfs-site.xml."`
	HDFSUser        string          `group:"Origins" name:"hdfs-user" env:"LAKECACHE_HDFS_USER,HADOOP_USER_NAME" placeholder:"NAME" help:"HDFS user without Kerberos (default: the process's)."`
	HDFSKeytab      string          `group:"Origins" name:"hdfs-keytab" placeholder:"FILE" help:"Kerberos keytab (default: the ticket cache)."`
	HDFSPrincipal   string          `group:"Origins" name:"hdfs-principal" placeholder:"NAME" help:"Kerberos principal in the keytab."`

	Dir         []string      `group:"Cache" guard:"" sep:"\n" default:"lakecache-data" help:"Cache folder, one for each disk; repeatable."`
	Capacity    lake.Size     `group:"Cache" guard:"" default:"10GiB" help:"Disk space for all the folders together."`
	PageSize    lake.Size     `group:"Cache" guard:"" default:"1MiB" help:"Unit of storage: a power of two from 4KiB to 16MiB. Changing it empties the cache."`
	FooterSpace lake.Size     `group:"Cache" placeholder:"SIZE" help:"Part of the capacity that Parquet and ORC footers may take (default: 5%, more of a small cache)."`
	MinFree     *lake.Size    `group:"Cache" placeholder:"SIZE" help:"Free space to leave on each file system (default: 2%, at most 1GiB)."`
	WriteBudget lake.Size     `group:"Cache" placeholder:"SIZE" help:"Most to write to the cache disks in any 24 hours (default: no limit)."`
	Policy      string        `group:"Cache" placeholder:"FILE" help:"Filter rules and quotas. Reloaded when it changes."`
	Fill        string        `group:"Cache" default:"owner" enum:"owner,local" help:"Which node keeps a missed page: its owner on the ring, or the local one that was asked."`
	Verify      string        `group:"Cache" default:"recent" enum:"recent,always" help:"Trust a recent checksum of an unchanged page, or check always, without sendfile."`
	ScrubRate   lake.Size     `group:"Cache" rate:"" default:"4MiB" help:"Bytes a second checked for rot in the background; 0 is off."`
	DiskTimeout time.Duration `group:"Cache" default:"5s" help:"How long a disk may hang before it is taken out of service."`
	SlowRead    time.Duration `group:"Cache" default:"2s" help:"Reads that take this long are logged."`

	HTTP         string         `group:"Listeners" name:"http" default:"127.0.0.1:7070" help:"Address of the S3 API."`
	S3Domain     []domain       `group:"Listeners" name:"s3-domain" env:"LAKECACHE_S3_DOMAIN" placeholder:"DOMAIN" help:"A domain under which the S3 API also takes MOUNT.DOMAIN as a bucket; repeatable."`
	GRPC         string         `group:"Listeners" name:"grpc" default:"127.0.0.1:7071" help:"Address of the gRPC services, for clients and peers."`
	Gossip       string         `group:"Listeners" default:"127.0.0.1:7072" help:"Address of the gossip, TCP and UDP."`
	Admin        string         `group:"Listeners" default:"127.0.0.1:7073" help:"Address of health, metrics and the JSON routes."`
	WebHDFS      string         `group:"Listeners" name:"webhdfs" placeholder:"HOST:PORT" help:"Address of WebHDFS, which is off by default."`
	WebHDFSMount []string       `group:"Listeners" name:"webhdfs-mount" placeholder:"NAME" help:"A mount that WebHDFS serves; repeatable."`
	WebHDFSAllow []netip.Prefix `group:"Listeners" name:"webhdfs-allow" placeholder:"CIDR" default:"127.0.0.0/8,::1/128" help:"A network whose clients may use WebHDFS; repeatable."`
	WebHDFSHosts int            `group:"Listeners" name:"webhdfs-hosts" default:"1" enum:"1,2" help:"How many of a section's preferred nodes WebHDFS names as its hosts. Schedulers treat two as equals, though only the first has the pages."`

	ID     string `group:"Cluster" name:"id" help:"Name on the ring (default: made once and kept in the cache folder)."`
	Weight string `group:"Cluster" default:"1" number:"" help:"Share of the ring, from 1 to 16, or auto for one in proportion to the capacity."`
	Host   string `group:"Cluster" placeholder:"NAME" help:"This machine's name as schedulers know it (default: the advertised address)."`

	UpkeepFlags
	Common
}

// RouterFlags holds the flags of affinity-router.
type RouterFlags struct {
	HTTP   string `group:"Listeners" name:"http" default:"127.0.0.1:7080" help:"Address of the console, health, metrics and the JSON routes."`
	GRPC   string `group:"Listeners" name:"grpc" default:"127.0.0.1:7081" help:"Address of the gRPC services."`
	Gossip string `group:"Listeners" default:"127.0.0.1:7082" help:"Address of the gossip, TCP and UDP."`

	Common
}

type revalidateAfter time.Duration

func (r *revalidateAfter) UnmarshalText(text []byte) error {
	d, err := lake.ParseRevalidateAfter(string(text))
	*r = revalidateAfter(d)
	return err
}

func (r revalidateAfter) String() string {
	if time.Duration(r) == lake.Never {
		return "never"
	}
	return time.Duration(r).String()
}

// A domain is a DNS name in lower case, with no dot at either end.
type domain string

var domainName = regexp.MustCompile(`^([a-z0-9_-]+\.)*[a-z0-9_-]*[a-z][a-z0-9_-]*$`)

func (d *domain) UnmarshalText(text []byte) error {
	name := strings.Trim(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(string(text))), "*."), ".")
	if !domainName.MatchString(name) {
		return fmt.Errorf("%q is not a DNS name such as s3.cache.example.com, with no scheme or port", text)
	}
	*d = domain(name)
	return nil
}

func (f *NodeFlags) s3Domains() []string {
	names := make([]string, len(f.S3Domain))
	for i, d := range f.S3Domain {
		names[i] = string(d)
	}
	return names
}

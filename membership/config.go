package membership

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/lakecache/lakecache/ring"
)

// Config sets up a [Gossip].
type Config struct {
	// Self describes this process. An address whose host is unspecified, such as 0.0.0.0, gets the
	// advertised IP, and so does an empty Host.
	Self Member
	// Cluster keeps clusters apart: members talk only if it is the same. The default is "lakecache".
	Cluster string

	// Bind is the host:port to listen on, for both UDP and TCP. The default is a free loopback port.
	Bind string
	// Advertise is the host, or host:port, at which the others reach Bind. The default is Bind itself
	// or, if that is every interface, the machine's first private address.
	Advertise string
	// Join lists seeds as host:port. A name may have many addresses, and is looked up each time.
	Join []string

	// Keys are AES keys of 32 bytes. The first encrypts, and any decrypts. With none, the gossip is
	// plain text and anyone who can reach it can join.
	Keys [][]byte

	// Log takes changes of membership and refusals. The default discards them.
	Log *slog.Logger

	// Transport carries the gossip in place of sockets at Bind.
	Transport memberlist.NodeAwareTransport
	// NewRing replaces [ring.New], so that members in one process can share their rings.
	NewRing func([]ring.Member) (*ring.Ring, error)

	// Tests replace these.
	lookup       func(ctx context.Context, network, host string) ([]netip.Addr, error)
	uncompressed bool
	// probeInterval is how often this member checks on another, and sets the pace of all the rest.
	// The default is 1 s. A shorter one finds a crash sooner, but takes a shorter pause for a crash.
	probeInterval time.Duration
}

// streamTimeout bounds a dial, an exchange of state, and a look-up of the seeds.
const streamTimeout = 5 * time.Second

// complete fills in the defaults and checks the result.
func (c *Config) complete() error {
	c.Self.Weight = cmp.Or(c.Self.Weight, 1)
	c.Cluster = cmp.Or(c.Cluster, "lakecache")
	c.Bind = cmp.Or(c.Bind, "127.0.0.1:0")
	c.probeInterval = cmp.Or(c.probeInterval, time.Second)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	if c.lookup == nil {
		c.lookup = net.DefaultResolver.LookupNetIP
	}
	if c.NewRing == nil {
		c.NewRing = ring.New
	}

	switch {
	case len(c.Cluster) > memberlist.LabelMaxSize:
		return fmt.Errorf("the cluster name of %d bytes is over the limit of %d", len(c.Cluster), memberlist.LabelMaxSize)
	case c.probeInterval < time.Millisecond:
		return fmt.Errorf("the probe interval is %v: use 1ms or more", c.probeInterval)
	}
	return c.Self.check()
}

// forMemberlist returns the settings that follow from c alone.
func (c *Config) forMemberlist() *memberlist.Config {
	config := memberlist.DefaultLANConfig()
	config.Label = c.Cluster
	config.EnableCompression = !c.uncompressed
	config.TCPTimeout = streamTimeout
	config.ProbeInterval = c.probeInterval
	config.ProbeTimeout = c.probeInterval / 2
	config.GossipInterval = c.probeInterval / 5
	return config
}

// A seed is a place to look for the cluster.
type seed struct {
	host string
	port uint16
}

func parseSeeds(addresses []string) ([]seed, error) {
	var seeds []seed
	for _, address := range addresses {
		if address = strings.TrimSpace(address); address == "" {
			continue
		}
		host, digits, _ := net.SplitHostPort(address)
		port, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || host == "" || port == 0 {
			return nil, fmt.Errorf("can't join %q: give another member's gossip address as HOST:PORT, such as cache-1:7072", address)
		}
		seeds = append(seeds, seed{host, uint16(port)})
	}
	return seeds, nil
}

// at returns m as the others should see it, given the address that its gossip advertises.
func (m Member) at(ip net.IP, port int) (Member, error) {
	m.Gossip = net.JoinHostPort(ip.String(), strconv.Itoa(port))
	m.Host = cmp.Or(m.Host, ip.String())
	for _, address := range []*string{&m.HTTP, &m.GRPC, &m.Admin, &m.WebHDFS} {
		if *address == "" {
			continue
		}
		host, port, err := net.SplitHostPort(*address)
		if err != nil {
			return Member{}, err
		}
		if host == "" || net.ParseIP(host).IsUnspecified() {
			*address = net.JoinHostPort(ip.String(), port)
		}
	}
	return m, nil
}

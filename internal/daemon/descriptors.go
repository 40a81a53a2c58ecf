package daemon

import (
	"fmt"
	"syscall"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/internal/cluster/health"
)

// A listener's share of the process's descriptors, in sixteenths. The page store takes four, and the
// last three are for the origins, the peers, the gossip and the connections that are being refused.
const (
	clientsShare  = 6 // the S3 API with WebHDFS, or each of a router's listeners
	membersShare  = 2
	operatorShare = 1
)

// countDescriptors warns if the limit on open files leaves the clients less than --max-connections.
func (p *Process) countDescriptors() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return fmt.Errorf("read the limit on open files: %w", err)
	}
	p.descriptors = int(min(limit.Cur, 1<<30))
	allowed := p.connections(clientsShare)
	if allowed == p.flags.MaxConnections {
		return nil
	}
	text := fmt.Sprintf("has a limit of %d open files, so it takes %d connections of clients and not the %d of --max-connections",
		p.descriptors, allowed, p.flags.MaxConnections)
	remedy := fmt.Sprintf("Raise the limit to %d or more (ulimit -n, or LimitNOFILE for systemd), or lower --max-connections.", 16*p.flags.MaxConnections/membersShare)
	p.log.Warn("this process "+text, "remedy", remedy)
	p.report(func() []*api.Finding {
		return []*api.Finding{{Check: "settings", Severity: health.Warning, Kind: "few_descriptors", Subject: text, Text: text, Remedy: remedy}}
	})
	return nil
}

// connections returns how many a listener may have open, so that no flood of one starves the others.
func (p *Process) connections(share int) int {
	return min(p.flags.MaxConnections, max(p.descriptors/16*share, 1))
}

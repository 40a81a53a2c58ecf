package rpc

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/wire"
)

const (
	warning = api.Severity_SEVERITY_WARNING
	problem = api.Severity_SEVERITY_PROBLEM

	lowFreeBytes = 1 << 30
	// namedIDs is how many members a sentence names before it counts the rest.
	namedIDs = 5
	// fewChecks are too few version checks to give advice on.
	fewChecks = 20
)

// Doctor implements [api.OverviewServer].
func (o *Overview) Doctor(ctx context.Context, _ *api.DoctorRequest) (*api.DoctorResponse, error) {
	own := make(chan *api.GossipTrial, 1)
	go func() { own <- o.TryGossip() }()
	snapshot, checks := o.check(ctx, true)
	e := examination{overview: overviewOf(snapshot, checks), checks: checks, router: snapshot.Self.ID, routerGossip: <-own}
	return e.diagnose(), nil
}

// An examination turns what the members reported into findings.
type examination struct {
	overview     *api.OverviewResponse
	checks       map[string]*api.CheckResponse // by ID, of the nodes that answered
	router       string
	routerGossip *api.GossipTrial

	findings map[string]*api.Finding // of the check under way, by what they have in common
}

func (e *examination) diagnose() *api.DoctorResponse {
	response := &api.DoctorResponse{Missing: e.overview.GetMissing()}
	nodes := english.Plural(len(e.checks), "node", "")
	for _, check := range []struct {
		name string
		run  func()
		well string
	}{
		{"nodes", e.nodes, nodes + " up and ready"},
		{"origins", e.origins, "every mount is within reach of " + nodes},
		{"gossip", e.gossip, "this router and " + nodes + " see and reach each other"},
		{"settings", func() { e.settings(); e.versionChecks() }, "alike on " + nodes},
		{"disks", func() { e.disks(); e.weights() }, "in service, with room for the capacity, on " + nodes},
	} {
		e.findings = map[string]*api.Finding{}
		check.run()
		switch {
		case len(e.findings) > 0:
		case len(e.checks) == 0:
			e.note("", warning, "not checked, since no node answered", "Bring a node up, and run this again.")
		default:
			e.note("", api.Severity_SEVERITY_OK, check.well, "")
		}
		for _, key := range slices.Sorted(maps.Keys(e.findings)) {
			e.findings[key].Check = check.name
			response.Findings = append(response.Findings, e.findings[key])
		}
	}
	return response
}

// note adds members to the finding with that key, so that a fault of 200 nodes is told once. The
// first text stands for them all.
func (e *examination) note(key string, severity api.Severity, text, remedy string, members ...string) {
	if e.findings[key] == nil {
		e.findings[key] = &api.Finding{Severity: severity, Text: text, Remedy: remedy}
	}
	e.findings[key].Members = append(e.findings[key].Members, members...)
}

// answered returns the IDs of the nodes that answered, in order.
func (e *examination) answered() []string { return slices.Sorted(maps.Keys(e.checks)) }

func (e *examination) nodes() {
	var onRing bool
	for _, node := range e.overview.GetNodes() {
		id := node.GetMember().GetId()
		onRing = onRing || node.GetShare() > 0
		switch health := node.GetHealth(); {
		case health == api.Health_HEALTH_LOST:
			e.note("lost", problem, "stopped gossiping without leaving; other nodes have taken over its share",
				"Restart it with its cache folder, or check its network. A node that is gone for good is forgotten in ten minutes.", id)
		case health == api.Health_HEALTH_SILENT && slices.Contains(e.routerGossip.GetUnanswered(), id):
			e.note("silent", problem, "answers neither calls nor gossip, but is not yet off the ring",
				"Check that its process is running and not stopped or swapping, and read its log.", id)
		case health == api.Health_HEALTH_SILENT:
			e.note("deaf", problem, "gossips, but doesn't answer this router's calls in time",
				"Open its --grpc port to the other members, compare its --tls-* flags with theirs, and check its load.", id)
		case health == api.Health_HEALTH_DRAINING:
			e.note("draining", warning, "is off the ring for a drain", "Stop it once drained, or put it back: cachectl drain NODE --cancel", id)
		case health == api.Health_HEALTH_UNREADY:
			e.note("unready", warning, "is starting or stopping", "If this lasts, read its log.", id)
		}
	}
	if !onRing {
		e.note("empty", problem, "no cache node is on this router's ring",
			"Start a node, and give the router --join with that node's gossip address, and the same --cluster and --secret-file.")
	}
}

func (e *examination) origins() {
	for _, id := range e.answered() {
		for _, trial := range e.checks[id].GetOrigins() {
			mount := trial.GetMount()
			if failure := trial.GetRootError(); failure != "" {
				e.note(mount+" root", problem, fmt.Sprintf("can't reach mount %s: %s", mount, failure),
					"Check the URI in --mount, the network path to the origin, and the node's credentials.", id)
			} else if failure := trial.GetReadError(); failure != "" {
				e.note(mount+" read", warning, fmt.Sprintf("reaches mount %s, but can't list it or read its first files: %s", mount, failure),
					"Let the node's identity list and read the mount. For HDFS, also check the path to the datanodes.", id)
			}
		}
	}
}

func (e *examination) gossip() {
	views := map[string]*api.GossipTrial{e.router: e.routerGossip}
	for id, check := range e.checks {
		views[id] = check.GetGossip()
	}
	// Missing nodes have a finding of their own, and members learn of them at different times.
	present := func(ids []string) []string {
		return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return slices.Contains(e.overview.GetMissing(), id) })
	}
	known := map[string]bool{}
	for _, view := range views {
		for _, id := range present(view.GetAlive()) {
			known[id] = true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(views)) {
		unseen := maps.Clone(known)
		for _, other := range views[id].GetAlive() {
			delete(unseen, other)
		}
		about := func(others []string, severity api.Severity, format, remedy string) {
			if len(others) > 0 {
				e.note(fmt.Sprintf("%s%q", format, others), severity, fmt.Sprintf(format, someIDs(others)), remedy, id)
			}
		}
		about(slices.Sorted(maps.Keys(unseen)), problem, "doesn't see %s, which others do",
			"Unless a member has just started or stopped, open the --gossip ports for TCP and UDP both ways, and check --advertise.")
		about(present(views[id].GetUnanswered()), problem, "gets no answer from %s to a ping over UDP",
			"Open the --gossip ports for UDP both ways, and check that --advertise is an address that the others can reach.")
		about(present(views[id].GetAvoided()), warning, "avoids %s, after calls that failed",
			"If this lasts, open the --grpc ports between all members, and compare their --tls-* flags.")
	}
}

func (e *examination) settings() {
	values := map[string]map[string]string{} // by setting, then by node
	for id, check := range e.checks {
		all := map[string]string{"version": check.GetStatus().GetVersion()}
		maps.Copy(all, check.GetStatus().GetSettings())
		for name, value := range all {
			if values[name] == nil {
				values[name] = map[string]string{}
			}
			values[name][id] = value
		}
	}
	for name, byNode := range values {
		holders, usual := map[string][]string{}, ""
		for _, id := range e.answered() {
			value, ok := byNode[id]
			if !ok {
				value = "unset"
			}
			if holders[value] = append(holders[value], id); len(holders[value]) > len(holders[usual]) {
				usual = value
			}
		}
		severity, remedy := warning, "Unless a rollout is under way, make them alike. Reads are right meanwhile, but may miss more."
		if strings.HasPrefix(name, "mount ") {
			severity, remedy = problem, "Give every node the same --mount flags. Until then a read may fail or differ, by which node gets it."
		}
		for value, ids := range holders {
			if value != usual {
				e.note(name+"="+value, severity, fmt.Sprintf("%s is %s, but %s on %s", name, value, usual, someIDs(holders[usual])), remedy, ids...)
			}
		}
	}
}

// versionChecks suggests the settings that save version checks, if those are most of the origin's load.
func (e *examination) versionChecks() {
	var recent lake.Tally
	trusting := false
	for _, check := range e.checks {
		recent.Add(wire.ParseTally(check.GetRecent()))
		for name, value := range check.GetStatus().GetSettings() {
			trusting = trusting || name == "immutable-for" || strings.Contains(value, "immutable_for=")
		}
	}
	checks, all := recent.OriginCalls[lake.CallHead], recent.OriginCalls.Total()
	if checks <= fewChecks || 2*checks <= all {
		return
	}
	remedy := "Add immutable_for=1h&stale_if_error=1h to the mounts, or --immutable-for 1h --stale-if-error 1h. " +
		"Table formats' data files then need no check, and cached files outlive an outage of the origin."
	if trusting {
		remedy = "cachectl tables shows whose they are. Name files that are never rewritten with immutable=GLOB, " +
			"on mounts that have immutable_for=1h and stale_if_error=1h."
	}
	e.note("checks", warning, fmt.Sprintf("version checks were %d of the origin's %d requests in the last %v minutes, and reads waited %v for them",
		checks, all, maxWindow.Minutes(), recent.CheckTime.Round(time.Millisecond)), remedy)
}

func (e *examination) disks() {
	for _, id := range e.answered() {
		status := e.checks[id].GetStatus()
		roomBytes, well := status.GetUsedBytes(), true
		for _, disk := range status.GetDisks() {
			roomBytes += disk.GetFreeBytes()
			if disk.GetFault() != "" {
				well = false
				e.note("fault "+disk.GetDir(), problem, fmt.Sprintf("%s is out of service: %s", disk.GetDir(), disk.GetFault()),
					"Repair or replace the disk. The node takes it back once it works, and reads from the origin meanwhile.", id)
			} else if disk.GetFreeBytes() < lowFreeBytes {
				e.note("low "+disk.GetDir(), warning, fmt.Sprintf("the file system of %s has under %v free", disk.GetDir(), lake.Size(lowFreeBytes)),
					"Free some space there, or lower --capacity. The node evicts pages to keep --min-free.", id)
			}
		}
		if well && roomBytes < status.GetCapacityBytes() {
			text := fmt.Sprintf("has room for only %v of its --capacity of %v", lake.Size(roomBytes), lake.Size(status.GetCapacityBytes()))
			e.note("room "+text, warning, text, "Lower --capacity, free some space, or add a disk with --dir.", id)
		}
	}
}

// someIDs lists members for a sentence: the first few, and a count of the rest.
func someIDs(ids []string) string {
	if len(ids) > namedIDs {
		ids = append(ids[:namedIDs:namedIDs], fmt.Sprintf("%d more", len(ids)-namedIDs))
	}
	return english.WordSeries(ids, "and")
}

//go:build k8s && linux

// Package k8s runs the shipped manifests, chart and image on three real kubelets.
package k8s

import (
	"crypto/tls"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/keytab"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/client"
)

// home is the machine that the test calls from.
const home = "node1"

var machines = []string{"node1", "node2", "node3"}

// A site is lakecache on the cluster.
type site struct {
	client           *client.Client
	keyID, keySecret string
	tls              *tls.Config // nil until the chart turns TLS on

	// The busy table is read throughout each fault. The resting one is read only afterwards, so that
	// its hits can come only from what the disks kept. The spare one is for new pages.
	busy, resting, spare table
	owners               map[string]string // of each file's one section, before any fault
}

func TestOnKubernetes(t *testing.T) {
	if !*sandboxed {
		runInSandbox(t)
		return
	}
	s := &site{busy: newTable(t, "busy"), resting: newTable(t, "resting"), spare: newTable(t, "spare")}
	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"one apply starts the last release", s.install},
		{"placements name the machines", s.place},
		{"the second scan hits", s.warm},
		{"an upgrade under load", s.upgrade},
		{"a new policy needs no restart", s.changePolicy},
		{"the Service prefers the caller's machine", s.localFirst},
		{"a machine dies and returns", s.killAndReturn},
		{"a rollout passes a dead machine", s.rollPastADeadMachine},
		{"the Kerberos overlay starts", s.kerberos},
		{"a rollback under load", s.rollBack},
		{"the chart installs with two disks and mutual TLS", s.installChart},
		{"a change of the chart's values under load", s.upgradeChart},
		{"a new mount needs no restart", s.addMount},
	} {
		if !t.Run(step.name, step.run) {
			describe(t)
			break
		}
	}
}

func (s *site) install(t *testing.T) {
	for _, name := range machines {
		machine(t, "boot", name)
	}
	for _, name := range machines {
		kubectl(t, "wait", "--for=create", "node/"+name, "--timeout="+patience.String())
		kubectl(t, "wait", "--for=condition=Ready", "node/"+name, "--timeout="+patience.String())
	}
	kubectl(t, "apply", "--kustomize=site/release")
	awaitRollout(t, "deployment/lakecache-router")
	awaitRollout(t, "daemonset/lakecache")
	callFrom(t, home)
	s.connect(t)
}

// connect dials a new installation, with the key that it made.
func (s *site) connect(t *testing.T) {
	s.keyID = get(t, "secret/lakecache-keys", "{{base64decode .data.id}}")
	s.keySecret = get(t, "secret/lakecache-keys", "{{base64decode .data.secret}}")
	config := client.Config{Routers: []string{serviceIP(t, "lakecache-router") + ":7081"}, Token: s.keyID + ":" + s.keySecret, TLS: s.tls}
	await(t, "a router answers", func() bool {
		var err error
		s.client, err = client.Dial(t.Context(), config)
		return err == nil
	})
	s.awaitRing(t, machines)

	config.Token = ""
	if stranger, err := client.Dial(t.Context(), config); err == nil {
		stranger.Close()
		t.Error("the router answers a client without a key")
	}
	if status := kubectl(t, "exec", "deployment/lakecache-router", "--", "cachectl", "status"); !strings.Contains(status, home) {
		t.Errorf("cachectl status, in a router's pod, says:\n%s", status)
	}
}

// checkFormat looks for a cache folder on each machine's disk, made by the image's user.
func checkFormat(t *testing.T, folder, version string) {
	t.Helper()
	for _, name := range machines {
		file := name + "/mnt/nvme/" + folder + "/FORMAT"
		info, err := os.Stat(file)
		check(t, err)
		text, err := os.ReadFile(file)
		check(t, err)
		if owner := info.Sys().(*syscall.Stat_t).Uid; owner != 65532 || !strings.HasPrefix(string(text), "lakecache format "+version+"\n") {
			t.Errorf("%s belongs to %d, and says %q", file, owner, text)
		}
	}
}

func (s *site) place(t *testing.T) {
	s.owners = s.currentOwners(t)
	if owners := slices.Compact(slices.Sorted(maps.Values(s.owners))); !slices.Equal(owners, machines) {
		t.Errorf("the sections belong to %v", owners)
	}
	for _, node := range s.client.Cluster().GetNodes() {
		if node.GetHost() != node.GetId() {
			t.Errorf("the host of %s is %s", node.GetId(), node.GetHost())
		}
	}
}

func (s *site) warm(t *testing.T) {
	for _, files := range []table{s.busy, s.resting} {
		if cold, warm := files.scan(t, s.client), files.scan(t, s.client); cold != 0 || warm != 1 {
			t.Errorf("the hit rates of two scans are %v and %v", cold, warm)
		}
	}
}

func (s *site) changePolicy(t *testing.T) {
	name, generation := pods(t, "node")[home].Metadata.Name, get(t, "daemonset/lakecache", "{{.metadata.generation}}")
	check(t, os.WriteFile("k8s/base/config/policy.yaml", []byte("rules: [{scope: lake/logs, admit: false}]\n"), 0o644))
	kubectl(t, "apply", "--kustomize=site/base")
	if get(t, "daemonset/lakecache", "{{.metadata.generation}}") != generation {
		t.Error("the DaemonSet has changed")
	}
	kubectl(t, "annotate", "pod", name, "touched=true") // or the kubelet takes up to a minute
	await(t, "the node reloads it", func() bool { return strings.Contains(kubectl(t, "logs", name), "reloaded policy") })
}

func (s *site) killAndReturn(t *testing.T) {
	victim := slices.Max(slices.Collect(maps.Keys(pods(t, "router")))) // so that a router dies too
	if victim == home {
		t.Fatal("both routers run on one machine")
	}
	before := pods(t, "node")[victim]
	s.busy.readDuring(t, s.client, func() {
		start := time.Now()
		machine(t, "kill", victim)
		s.awaitRing(t, without(victim))
		t.Logf("the client's ring lost %s after %v", victim, time.Since(start).Round(time.Second))
		for path, now := range s.currentOwners(t) {
			if was := s.owners[path]; (now != was) != (was == victim) {
				t.Errorf("with %s dead, %s of %s belongs to %s", victim, path, was, now)
			}
		}
		machine(t, "boot", victim)
		await(t, "its pod runs again", func() bool {
			now := pods(t, "node")[victim].Status.ContainerStatuses
			return len(now) > 0 && now[0].Ready && now[0].RestartCount > before.Status.ContainerStatuses[0].RestartCount
		})
		s.awaitRing(t, machines)
	})
	s.checkNothingLost(t)
}

// kerberos shows that the overlay's files are where a node looks: it starts only if it can read the
// realms and the keytab.
func (s *site) kerberos(t *testing.T) {
	keys := keytab.New()
	check(t, keys.AddEntry("lakecache", "EXAMPLE.COM", "password", time.Now(), 1, etypeID.AES256_CTS_HMAC_SHA1_96))
	data, err := keys.Marshal()
	check(t, err)
	check(t, os.WriteFile("keytab", data, 0o600))
	secret := get(t, "secret/lakecache-cluster", "{{.data.secret}}")

	kubectl(t, "apply", "--kustomize=site/kerberos")
	kubectl(t, "create", "secret", "generic", "lakecache-keytab", "--from-file=keytab")
	kubectl(t, "delete", "pods", "--selector=app.kubernetes.io/component=node") // all at once is quicker
	awaitRollout(t, "daemonset/lakecache")
	s.awaitRing(t, machines)
	s.checkNothingLost(t)

	kubectl(t, "wait", "--for=delete", "job/lakecache-secrets", "--timeout="+patience.String())
	if get(t, "secret/lakecache-cluster", "{{.data.secret}}") != secret {
		t.Error("another apply changed the cluster secret")
	}
}

// awaitAll waits until every machine runs the newest pods, and the client knows them.
func (s *site) awaitAll(t *testing.T) {
	t.Helper()
	awaitRollout(t, "deployment/lakecache-router")
	awaitRollout(t, "daemonset/lakecache")
	s.awaitRing(t, machines)
}

// awaitRing waits until the client's view has just these machines' pods.
func (s *site) awaitRing(t *testing.T, want []string) {
	t.Helper()
	await(t, "the ring is "+strings.Join(want, ", "), func() bool {
		nodes := s.client.Cluster().GetNodes()
		if len(nodes) != len(want) {
			return false
		}
		current := pods(t, "node")
		return !slices.ContainsFunc(nodes, func(n *api.Node) bool {
			return !slices.Contains(want, n.GetId()) || n.GetGrpc() != current[n.GetId()].Status.PodIP+":7071"
		})
	})
}

func (s *site) currentOwners(t *testing.T) map[string]string {
	t.Helper()
	request := new(api.PlaceRequest)
	for _, files := range []table{s.busy, s.resting} {
		for path := range files {
			request.Splits = append(request.Splits, &api.Split{Path: path, Length: fileBytes})
		}
	}
	response, err := s.client.Place(t.Context(), request)
	check(t, err)
	owners := map[string]string{}
	for i, placement := range response.GetPlacements() {
		owners[request.Splits[i].GetPath()] = placement.GetAssigned()
	}
	return owners
}

func (s *site) checkNothingLost(t *testing.T) {
	t.Helper()
	hits := s.resting.scan(t, s.client)
	t.Logf("afterwards: %.1f%% hits on the first scan of the resting table", 100*hits)
	if hits < 0.95 {
		t.Error("that is under 95%")
	}
	if now := s.currentOwners(t); !maps.Equal(now, s.owners) {
		t.Errorf("sections have changed owners:\nnow %v\nwas %v", now, s.owners)
	}
}

func without(name string) []string {
	return slices.DeleteFunc(slices.Clone(machines), func(m string) bool { return m == name })
}

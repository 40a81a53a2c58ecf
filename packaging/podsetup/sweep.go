package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// A sweepCommand keeps a rollout going past dead machines.
//
// The DaemonSet counts a dead machine's pod against maxUnavailable for as long as the pod's record
// exists, and only that machine's kubelet would remove it. A higher maxUnavailable would leave room
// for so many dead machines, but would stop as many more nodes at once whenever none is dead. So
// this removes the record. The DaemonSet puts no new pod on the machine until it returns.
//
// If the machine is only cut off, its node runs on until its kubelet hears of this, and the lock on
// the cache folder holds back the next one.
type sweepCommand struct {
	API   apiFlags      `embed:""`
	Every time.Duration `default:"10s" help:"Time between looks; 0 looks once."`
}

func (c sweepCommand) Run() error {
	server, err := c.API.connect()
	if err != nil {
		return err
	}
	if c.Every == 0 {
		return server.sweep()
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	for {
		if err := server.sweep(); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(c.Every):
		}
	}
}

// sweep does nothing between rollouts, so that an outage of the control plane restarts no node.
func (s *apiServer) sweep() error {
	var set struct {
		// Neither count takes in dead machines.
		Status struct{ UpdatedNumberScheduled, DesiredNumberScheduled int }
	}
	if err := s.get("/apis/apps/v1/namespaces/"+s.namespace+"/daemonsets/lakecache", &set); err != nil {
		return err
	}
	if set.Status.UpdatedNumberScheduled >= set.Status.DesiredNumberScheduled {
		return nil
	}

	path := "/api/v1/namespaces/" + s.namespace + "/pods"
	query := url.Values{"labelSelector": {"app.kubernetes.io/name=lakecache,app.kubernetes.io/component=node"}}
	var pods struct{ Items []pod }
	if err := s.get(path+"?"+query.Encode(), &pods); err != nil {
		return err
	}
	var errs []error
	for _, p := range pods.Items {
		if p.ready() {
			continue
		}
		dead, err := s.isDead(p.machine())
		if dead {
			if err = s.send(http.MethodDelete, path+"/"+p.Metadata.Name, map[string]any{"gracePeriodSeconds": 0}); err == nil {
				fmt.Printf("removed the pod %s, since the machine %s is dead\n", p.Metadata.Name, p.machine())
			}
		}
		if !errors.Is(err, errNotFound) { // a machine that is deleted takes its pods along
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// isDead goes by the taints that keep a new pod off the machine.
func (s *apiServer) isDead(machine string) (bool, error) {
	type taint struct{ Key, Effect string }
	var node struct{ Spec struct{ Taints []taint } }
	err := s.get("/api/v1/nodes/"+machine, &node)
	return slices.Contains(node.Spec.Taints, taint{"node.kubernetes.io/unreachable", "NoSchedule"}) ||
		slices.Contains(node.Spec.Taints, taint{"node.kubernetes.io/not-ready", "NoSchedule"}), err
}

type pod struct {
	Metadata struct{ Name string }
	Spec     struct {
		NodeName string
		Affinity struct {
			NodeAffinity struct {
				RequiredDuringSchedulingIgnoredDuringExecution struct {
					NodeSelectorTerms []struct{ MatchFields []struct{ Values []string } }
				}
			}
		}
	}
	Status struct{ Conditions []condition }
}

type condition struct{ Type, Status string }

func (p pod) ready() bool { return slices.Contains(p.Status.Conditions, condition{"Ready", "True"}) }

// machine also knows where a pod that has yet to be scheduled is meant to run.
func (p pod) machine() string {
	for _, term := range p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		if p.Spec.NodeName == "" && len(term.MatchFields) == 1 && len(term.MatchFields[0].Values) == 1 {
			return term.MatchFields[0].Values[0]
		}
	}
	return p.Spec.NodeName
}

package node

import (
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/pagestore/evict"
	"github.com/lakecache/lakecache/policy"
)

// Pins returns the space that pinned pages take, and may take.
func (n *Node) Pins() evict.Pins { return n.store.Pins() }

// ClusterQuotaUsage returns the space that the node holds under each cluster quota, by its group's name.
func (n *Node) ClusterQuotaUsage() map[string]int64 { return n.store.Groups() }

// ApplyAllowances asks [Config.Allowance] again for each cluster quota, and evicts down to the answers.
func (n *Node) ApplyAllowances() { n.store.ApplyAllowances() }

func (n *Node) termsOf(account string) evict.Terms {
	rules, scope := n.Policy(), lake.Scope(account)
	quota, _ := rules.ClusterQuota(scope)
	return evict.Terms{Pinned: rules.Pinned(scope), Group: quota.Group, GroupBytes: quota.Bytes}
}

func parentOf(account string) string { return string(policy.Parent(lake.Scope(account))) }

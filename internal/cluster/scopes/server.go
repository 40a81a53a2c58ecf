// Package scopes is what nodes do together in order to apply one policy, with no master. [Quotas] shares out
// each cluster quota, and [SpreadTables] lets every node know the tables' folders that any has seen.
//
// No read waits for either. A node that hears from no other acts as a cluster of one.
package scopes

import (
	"context"
	"math/rand/v2"

	"github.com/lakecache/lakecache/api"
	"github.com/lakecache/lakecache/node"
)

// tablesPerAnswer keeps an answer under 2 MiB.
const tablesPerAnswer = 2000

// A Server is the answering side.
type Server struct {
	api.UnimplementedScopesServer
	node *node.Node
	run  uint64 // tells this process's serial numbers from an earlier one's
}

// NewServer returns the Scopes service of a node.
func NewServer(n *node.Node) *Server { return &Server{node: n, run: rand.Uint64()} }

// QuotaUsage implements [api.ScopesServer].
func (s *Server) QuotaUsage(context.Context, *api.QuotaUsageRequest) (*api.QuotaUsageResponse, error) {
	return &api.QuotaUsageResponse{UsedBytes: s.node.ClusterQuotaUsage()}, nil
}

// KnownTables implements [api.ScopesServer].
func (s *Server) KnownTables(_ context.Context, request *api.KnownTablesRequest) (*api.KnownTablesResponse, error) {
	var serial uint64
	if request.GetRun() == s.run {
		serial = request.GetSerial()
	}
	news, serial := s.node.TablesSince(serial, tablesPerAnswer)
	response := &api.KnownTablesResponse{Run: s.run, Serial: serial, SeenAt: map[string]int64{}}
	for _, table := range news {
		response.SeenAt[string(table.Folder)] = table.At.Unix()
	}
	return response, nil
}

package node

import (
	"context"
	"time"

	"github.com/lakecache/lakecache/internal/ledger"
	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/node/internal/traffic"
	"github.com/lakecache/lakecache/origin"
)

// enterEvery is the most traffic that a crash can take from the ledger.
const enterEvery = time.Minute

// Ledger returns the history behind cachectl report, brought up to now.
func (n *Node) Ledger() *ledger.Ledger {
	n.updateLedger()
	return n.ledger
}

func (n *Node) updateLedger() { n.ledger.Enter(n.stats.TakeSheet(), time.Now()) }

func (n *Node) keepLedger(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(enterEvery):
			n.updateLedger()
		}
	}
}

// billed returns a context under which the origin's requests and bytes are counted for a scope's table.
func (n *Node) billed(ctx context.Context, scope lake.Scope) context.Context {
	table := scope.Table()
	ctx = origin.WithCounter(ctx, func(kind lake.Call) { n.spendRequest(table, kind) })
	return traffic.WithByteCounter(ctx, func(bytes int64) { n.ledger.Spend(table, ledger.Traffic{Bytes: bytes}) })
}

func (n *Node) spendRequest(table lake.Scope, kind lake.Call) {
	var t ledger.Traffic
	t.Requests[kind] = 1
	n.ledger.Spend(table, t)
}

// scope returns the scope of a file whose version isn't known yet.
func (l *lookup) scope() lake.Scope {
	return l.node.scopeOf(l.mount, l.request.Path, l.request.Scope)
}

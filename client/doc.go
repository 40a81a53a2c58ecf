// Package client reads files from a lakecache cluster.
//
// A [Client] learns the nodes from a router, and sends each read straight to the node that prefers
// its section. It guarantees that:
//
//   - an open [File] gives the bytes of one version, or [lake.ErrChanged];
//   - when a node dies or stalls, the read goes on at the next choice from the last byte
//     delivered, without waiting for the cluster to notice;
//   - when no router answers, reads and placements go on with the last view of the cluster.
//
// A read tries the assigned node, the section's preferred nodes in order, and then all the others. A
// stand-in is asked to hold the pages, since it is about to inherit them. A node that is dead, or silent for
// the stall timeout, is avoided until it passes a health check; one that passes them but sends nothing
// loses a read after four such timeouts. Time that the caller spends on the bytes is never a stall. After a
// round of failures the client asks another router for the nodes, pauses, doubles the stall timeout up to
// eight times, and starts again. A node that the router loses sight of is a last resort for a minute.
//
// Errors match the kinds in package lake under [errors.Is].
//
// [Peers] is the part that reads from one node. Nodes use it to read from each other; other
// programs have no need of it.
package client

package webhdfs

import "path"

// warnOfDelta names the cause of a failure that no node gets to see. Delta makes a table's log folder
// through the cache, and then commits with FileContext, which no setting can send this way. The namenode
// refuses that, unless the job is a superuser or has rights that the mode doesn't show.
func (c *call) warnOfDelta() {
	if path.Base(string(c.path)) != "_delta_log" || c.user() == "" {
		return
	}
	const sharedWrite = 0o022 // the group's bits are also an ACL's mask
	if folder, err := c.Node.Stat(c.r.Context(), c.request()); err == nil && folder.Owner != c.user() && folder.Mode&sharedWrite == 0 {
		c.Log.Warn("Delta commits directly to HDFS as the job's user, who may not write to a folder that the node made; "+
			"use the plug-in, run the node as that user, or give both a default ACL", "path", c.path, "owner", folder.Owner, "user", c.user())
	}
}

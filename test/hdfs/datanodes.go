package hdfs

import (
	"encoding/json"
	"fmt"
	"net"
	"strconv"
)

func (c *Cluster) startDatanode(i int) (err error) {
	name := "dn" + strconv.Itoa(i)
	c.datanodes[i], err = c.serve(name, c.java("-Dserver="+name, "org.apache.hadoop.hdfs.server.datanode.DataNode")...)
	return err
}

// KillDatanode is kill -9. The namenode goes on naming the datanode for ten minutes.
func (c *Cluster) KillDatanode(i int) { c.datanodes[i].kill() }

// RestartDatanode brings back the only datanode that is dead, on new ports, and waits until it takes blocks.
func (c *Cluster) RestartDatanode(i int) error {
	if err := c.startDatanode(i); err != nil {
		return err
	}
	return c.waitFor("the datanode to return", func() error {
		addresses, err := c.Datanodes()
		for _, address := range addresses {
			conn, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			conn.Close()
		}
		return err
	})
}

// Datanodes returns the addresses at which the datanodes transfer blocks, as the namenode knows them.
func (c *Cluster) Datanodes() (addresses []string, err error) {
	var info struct{ Beans [1]struct{ LiveNodes string } }
	var nodes map[string]struct {
		Xferaddr string
		Capacity int64
	}
	if err := bean(c.WebHDFS[0], "NameNodeInfo", &info); err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(info.Beans[0].LiveNodes), &nodes); err != nil {
		return nil, err
	}
	for _, node := range nodes {
		if node.Capacity == 0 {
			return nil, fmt.Errorf("datanode %s has sent no heartbeat", node.Xferaddr)
		}
		addresses = append(addresses, node.Xferaddr)
	}
	return addresses, nil
}

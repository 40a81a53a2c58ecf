package hdfs

import "net/http"

// AwaitWebHDFS makes the first namenode's first WebHDFS request, which on a busy machine takes longer than
// a client would wait.
func (c *Cluster) AwaitWebHDFS() error {
	resp, err := http.Get("http://" + c.WebHDFS[0] + "/webhdfs/v1/?op=GETFILESTATUS")
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

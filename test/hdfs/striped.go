package hdfs

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/colinmarc/hdfs/v2"
)

// XOR is the erasure coding policy that every cluster has enabled. It needs three datanodes.
const XOR = "XOR-2-1-1024k"

const policyFile = `<configuration><layoutversion>1</layoutversion>
<schemas><schema id="s"><codec>%s</codec><k>%d</k><m>%d</m><options> </options></schema></schemas>
<policies><policy><schema>s</schema><cellsize>%d</cellsize></policy></policies></configuration>`

// ErasureAdmin runs "hdfs ec".
func (c *Cluster) ErasureAdmin(args ...string) error {
	return c.Tool("org.apache.hadoop.hdfs.tools.ECAdmin", args...)
}

// AddPolicy defines and enables an erasure coding policy, and returns its name.
func (c *Cluster) AddPolicy(codec string, data, parity, cellKiB int) (string, error) {
	name := fmt.Sprintf("%s-%d-%d-%dk", strings.ToUpper(codec), data, parity, cellKiB)
	file := filepath.Join(c.dir, name+".xml")
	if err := os.WriteFile(file, fmt.Appendf(nil, policyFile, codec, data, parity, cellKiB<<10), 0o644); err != nil {
		return "", err
	}
	return name, errors.Join(c.ErasureAdmin("-addPolicies", "-policyFile", file), c.ErasureAdmin("-enablePolicy", "-policy", name))
}

// A StripedFolder is a [Folder] with an erasure coding policy. Hadoop's own client writes its files,
// within a datanode's WebHDFS.
type StripedFolder struct {
	Folder
	cluster *Cluster
}

// Striped gives a folder a policy, which the folders made beneath it inherit.
func (c *Cluster) Striped(f Folder, policy string) (StripedFolder, error) {
	return StripedFolder{f, c}, errors.Join(f.Mkdir(""), c.ErasureAdmin("-setPolicy", "-path", f.Root, "-policy", policy))
}

// Put creates or replaces a file, and the folders above it. The bytes go to a plain name first, since
// Hadoop 3.1's WebHDFS mangles some.
func (f StripedFolder) Put(key string, data []byte) error {
	staged := ".staged-" + rand.Text()
	if _, err := f.ask(http.MethodPut, staged, "CREATE", data); err != nil {
		return err
	}
	file, err := f.Client.Stat(f.path(staged))
	if err != nil || file.Sys().(*hdfs.FileStatus).GetEcPolicy() == nil {
		return errors.Join(fmt.Errorf("%s is not erasure-coded", f.path(key)), err)
	}
	return errors.Join(f.Mkdir(path.Dir(key)), f.Rename(staged, key))
}

// Append writes the file anew, since HDFS can't append to one that is erasure-coded.
func (f StripedFolder) Append(key string, data []byte) error {
	old, err := f.ask(http.MethodGet, key, "OPEN", nil)
	if err != nil {
		return err
	}
	return f.Put(key, append(old, data...))
}

func (f StripedFolder) ask(method, key, op string, body []byte) ([]byte, error) {
	target := url.URL{Scheme: "http", Host: f.cluster.WebHDFS[0], Path: "/webhdfs/v1" + f.path(key), RawQuery: "user.name=" + f.Client.User() + "&op=" + op}
	// The namenode hangs up on a body, so only the datanode that it redirects to gets one.
	response, err := send(method, target.String(), nil)
	if err == nil && response.StatusCode == http.StatusTemporaryRedirect {
		response.Body.Close()
		response, err = send(method, response.Header.Get("Location"), body)
	}
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s %s", op, key, response.Status, answer)
	}
	return answer, err
}

// send follows no redirect.
func send(method, target string, body []byte) (*http.Response, error) {
	request, err := http.NewRequest(method, target, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Close = true
	return http.DefaultTransport.RoundTrip(request)
}

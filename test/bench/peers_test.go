//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"testing"
)

// A server is one contender's HTTP address, its cache folders, and the processes whose CPU time counts for it.
type server struct {
	address string
	dirs    []string
	pids    []int
}

// nginxOptions say what an nginx may use.
type nginxOptions struct {
	// oneCore gives it one worker on core 0. Otherwise it has a worker for each core.
	oneCore bool
	// descriptors limits a worker's open files, of which its cache of them takes half. The default is 16,384.
	descriptors int
}

// onCore0 goes before a command that is to have only that core.
func onCore0() []string { return []string{"taskset", "--cpu-list", "0"} }

// startNginx runs nginx's slice cache in front of an HTTP origin.
func startNginx(b *testing.B, origin string, opts nginxOptions) server {
	workers, command, descriptors := "auto", []string{"nginx"}, cmp.Or(opts.descriptors, 16384)
	if opts.oneCore {
		workers, command = "1", append(onCore0(), command...)
	}
	dir, address := b.TempDir(), freeAddress(b)
	me, err := user.Current()
	check(b, err)
	config := filepath.Join(dir, "nginx.conf")
	check(b, os.WriteFile(config, fmt.Appendf(nil, `
user %[4]s; daemon off; pid %[1]s/pid; error_log stderr; worker_processes %[5]s; worker_rlimit_nofile %[6]d;
events { worker_connections 512; }
http {
  access_log off; sendfile on; tcp_nopush off; keepalive_requests 100000000;
  open_file_cache max=%[7]d inactive=1h; open_file_cache_valid 1h;
  client_body_temp_path %[1]s/tmp; proxy_temp_path %[1]s/tmp; fastcgi_temp_path %[1]s/tmp; uwsgi_temp_path %[1]s/tmp; scgi_temp_path %[1]s/tmp;
  proxy_cache_path %[1]s/cache keys_zone=lake:16m max_size=8g inactive=1d use_temp_path=off;
  upstream origin { server %[3]s; keepalive 64; }
  server {
    listen %[2]s;
    location / {
      slice 1m;
      proxy_cache lake; proxy_cache_key $uri$is_args$args$slice_range; proxy_cache_valid 200 206 1d;
      proxy_ignore_headers Vary;
      proxy_http_version 1.1; proxy_set_header Connection ""; proxy_set_header Range $slice_range;
      proxy_pass http://origin;
    }
  }
}`, dir, address, origin, me.Username, workers, descriptors, descriptors/2), 0o644))
	return server{address, []string{dir}, []int{serve(b, address, append(command, "-e", "stderr", "-c", config)...)}}
}

// startVarnish runs Varnish with file storage, on core 0, in front of an HTTP origin.
func startVarnish(b *testing.B, origin string) server {
	dir, address := b.TempDir(), freeAddress(b)
	return server{address, []string{dir}, []int{serve(b, address, append(onCore0(), "varnishd", "-F", "-j", "none", "-T", "none", "-n", dir, "-a", address, "-b", origin,
		"-t", "86400", "-s", "file,"+filepath.Join(dir, "storage")+",2G")...)}}
}

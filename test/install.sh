#!/usr/bin/env bash
# Installs the programs that the checks and the real-component tests need, once each.
#
#   test/install.sh COMPONENT...
#
# conda-forge packages go to $LAKECACHE_TOOLS/COMPONENT (default ~/.cache/lakecache) and need
# micromamba on PATH. Debian packages are installed only if their program is missing.
set -euo pipefail

tools=${LAKECACHE_TOOLS:-$HOME/.cache/lakecache}

# conda COMPONENT ARGS... makes an environment, and makes it again when ARGS change.
conda() {
  local prefix=$tools/$1
  shift
  [ "$(cat "$prefix/.spec" 2>/dev/null)" != "$*" ] || return 0
  command -v micromamba >/dev/null || { echo "install.sh: put micromamba on PATH first" >&2; exit 1; }
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.spec"
}

installed() { PATH=$PATH:/usr/sbin command -v "$1" >/dev/null; }

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# debian PROGRAM PACKAGE... installs the packages unless PROGRAM is there.
debian() {
  ! installed "$1" || return 0
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${@:2}" >/dev/null
}

# server UNIT PROGRAM PACKAGE... is debian for packages that start a service, which it turns off
# again: the tests run their own. A server that was there before is left alone.
server() {
  ! installed "$2" || return 0
  debian "${@:2}"
  [ ! -d /run/systemd/system ] || as_root systemctl disable --now "$1"
}

# unpack COMPONENT PACKAGE... puts Debian packages' files in a folder, so that no service is set up.
unpack() {
  local prefix=$tools/$1
  shift
  [ "$(cat "$prefix/.spec" 2>/dev/null)" != "$*" ] || return 0
  as_root apt-get update -qq
  rm -rf "$prefix"
  mkdir -p "$prefix"
  (cd "$prefix" && apt-get download -qq "$@" && for deb in *.deb; do dpkg-deb -x "$deb" . && rm "$deb"; done)
  echo "$*" >"$prefix/.spec"
}

# from_npm COMPONENT PACKAGE... installs npm packages, and again when they change.
from_npm() {
  local prefix=$tools/$1
  shift
  [ "$(cat "$prefix/.spec" 2>/dev/null)" != "$*" ] || return 0
  debian npm npm
  rm -rf "$prefix"
  npm install --prefix "$prefix" --silent --ignore-scripts --no-audit --no-fund "$@"
  echo "$*" >"$prefix/.spec"
}

# from_go COMPONENT PACKAGE@VERSION builds a Go program, and again when its version changes.
from_go() {
  local prefix=$tools/$1
  [ "$(cat "$prefix/.spec" 2>/dev/null)" != "$2" ] || return 0
  GOBIN=$prefix go install "$2"
  echo "$2" >"$prefix/.spec"
}

# from_history COMPONENT COMMIT puts one of this repository's commits in src/, and its programs in bin/.
from_history() {
  local prefix=$tools/$1 root
  [ "$(cat "$prefix/.spec" 2>/dev/null)" != "$2" ] || return 0
  root=$(dirname "$0")/..
  git -C "$root" cat-file -e "$2" || { echo "install.sh: commit $2 is missing; run git fetch --unshallow" >&2; exit 1; }
  rm -rf "$prefix"
  mkdir -p "$prefix/src"
  git -C "$root" archive "$2" | tar -x -C "$prefix/src"
  go build -C "$prefix/src" -buildvcs=false -o ../bin/ ./cmd/...
  echo "$2" >"$prefix/.spec"
}

for component; do
  case $component in
  lint)
    conda lint golangci-lint=2.12.2 buf=1.66.0 flatbuffers=25.12.19 ruff
    debian shellcheck shellcheck
    ;;
  release) from_history release 0947fd28083099842d4c3a18d02d175838cca4d1 ;; # the one to stay compatible with
  apidiff) from_go apidiff golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5 ;;
  trino) # also holds the HDFS server classes
    debian javac openjdk-17-jdk-headless
    conda trino --no-deps trino-server=434
    ;;
  presto) conda presto presto-server=0.284 ;;
  clients)
    conda clients python=3.12 python-duckdb=1.5.1 duckdb-extension-httpfs=1.5.1 \
      pyarrow boto3 awscli rclone minio-server
    ;;
  gcs) from_go gcs github.com/fsouza/fake-gcs-server@v1.56.1 ;;
  azurite) from_npm azurite azurite@3.37.0 ;;
  pyclients) conda pyclients python=3.12 s3fs awscrt ;; # apart, since awscrt changes the defaults of boto3
  spark) conda spark python=3.12 pyspark=3.5.5 ;;
  tables) # two writers of tables, which need different Pythons
    conda iceberg python=3.13 pyarrow=24 pyiceberg=0.11.1 sqlalchemy
    conda delta python=3.12 pyarrow=24 deltalake=1.5.0
    ;;
  java) # for the plug-ins' checks
    debian checkstyle checkstyle
    debian openssl openssl
    [ -e /usr/share/java/junit-jupiter-api.jar ] || debian junit5 junit5
    ;;
  kerberos) debian krb5kdc krb5-kdc krb5-admin-server krb5-user ;;
  shells)
    debian zsh zsh
    debian fish fish
    ;;
  network)
    debian ip iproute2
    debian nft nftables
    ;;
  kubernetes) conda kubernetes kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16 coredns=1.8.4 ;;
  kubernetes-oldest) conda kubernetes-oldest kubernetes-server=1.30.3 ;; # that the chart supports
  helm) conda helm kubernetes-helm=4.2.0 ;;
  containers)
    server containerd containerd containerd
    debian runc runc
    debian /usr/lib/cni/bridge containernetworking-plugins
    ;;
  packages)
    debian dpkg-deb dpkg
    debian systemd-analyze systemd
    debian ip iproute2
    debian curl curl
    ;;
  weblint) from_npm weblint eslint@9.39.5 @eslint/js@9.39.5 typescript@5.9.3 ;;
  browser) debian chromium chromium fonts-liberation ;;
  prometheus) # From Debian 13, promtool is a package of its own.
    mapfile -t promtool < <(apt-cache pkgnames promtool)
    unpack prometheus prometheus "${promtool[@]}"
    ;;
  bench)
    server nginx nginx nginx-light
    server varnish varnishd varnish
    debian wrk wrk
    debian fio fio
    ;;
  *)
    echo "install.sh: unknown component $component" >&2
    exit 2
    ;;
  esac
done

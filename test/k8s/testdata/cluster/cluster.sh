#!/bin/bash
# A real Kubernetes cluster on one machine, with no way out to any network. It runs in a folder that
# holds bin/, images/, lake/ and the files beside this one, as the test in test/k8s prepares it.
#
#   cluster.sh run COMMAND...  as PID 1 of new user, net, mount and pid namespaces: start the control
#                              plane and run the command. When that ends, the kernel ends the rest
#   cluster.sh boot N          start node N, at 10.99.0.1N, with pods in 10.244.N.0/24
#   cluster.sh kill N          cut its cable and kill its processes; its disk stays
set -euo pipefail

# The machine's root would let a kubelet rewrite kernel.panic and vm.overcommit_memory.
if [[ -w /proc/sys/kernel/panic ]] || grep -qE '^ *0 +0 ' /proc/self/uid_map; then
  echo "cluster.sh: refusing to run outside a user namespace whose root is another user" >&2
  exit 1
fi

self=$(realpath "$0")
cd "$(dirname "$self")"
export HOME=$PWD PATH=$PWD/bin:/usr/sbin:/usr/bin KUBECONFIG=$PWD/kubeconfig

# spawn NAME COMMAND... runs a command in the background, with a log.
spawn() { setsid "${@:2}" </dev/null >>"logs/$1.log" 2>&1 & }

# await COMMAND... repeats a command until it succeeds.
await() {
  local deadline=$((SECONDS + 180))
  until "$@" &>/dev/null; do
    ((SECONDS < deadline)) || { echo "cluster.sh: timed out on: $*" >&2 && return 1; }
    sleep 0.25
  done
}

start_network() {
  ip link set lo up
  ip link add lan up type bridge
  ip address add 10.99.0.1/24 dev lan
  echo 1 >/proc/sys/net/ipv4/ip_forward
  echo 0 | tee /proc/sys/net/ipv4/conf/{all,lan}/send_redirects >/dev/null
  [[ ! -d /proc/sys/net/bridge ]] || echo 0 >/proc/sys/net/bridge/bridge-nf-call-iptables
}

start_control_plane() {
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  openssl genrsa -out accounts.key 2048
  spawn etcd etcd --data-dir etcd
  spawn apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir pki \
    --bind-address 10.99.0.1 --advertise-address 10.99.0.1 --service-cluster-ip-range 10.96.0.0/24 \
    --token-auth-file tokens.csv --authorization-mode RBAC --kubelet-preferred-address-types InternalIP \
    --service-account-issuer https://kubernetes.default.svc \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key
  await test -s pki/apiserver.key
  kubectl config set-cluster local --server https://10.99.0.1:6443 --certificate-authority pki/apiserver.crt
  kubectl config set-credentials admin --token "$token"
  kubectl config set-context local --cluster local --user admin
  kubectl config use-context local
  await kubectl get --raw /readyz

  local common=(--kubeconfig kubeconfig --leader-elect=false --secure-port 0)
  spawn controllers kube-controller-manager "${common[@]}" \
    --root-ca-file pki/apiserver.crt --service-account-private-key-file accounts.key
  spawn scheduler kube-scheduler "${common[@]}"
  spawn coredns coredns -conf Corefile
}

boot() {
  spawn "node$1" unshare --net --mount --pid --uts --ipc --fork --mount-proc "$self" init "$1"
  await pgrep --parent $!
  pgrep --parent $! >"node$1.pid"
  ip link add "node$1" up master lan type veth peer name eth0 netns "$(<"node$1.pid")"
  ip route replace "10.244.$1.0/24" via "10.99.0.1$1"
}

# init is a node's PID 1.
init() {
  local node=node$1 address=10.99.0.1$1
  hostname "$node"
  await ip link set eth0 address "02:00:00:00:00:0$1" up
  ip link set lo up
  ip address add "$address/24" dev eth0
  ip route add default via 10.99.0.1

  mount -t tmpfs tmpfs /run
  for dir in /var/lib /var/log /mnt; do
    mkdir -p "$node$dir"
    mount --bind "$node$dir" "$dir"
  done
  mkdir -p /mnt/nvme /mnt/nvme2 /mnt/lake /run/cni.d
  mount --bind lake /mnt/lake
  mount --make-rshared /
  cat >/run/cni.d/pods.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "isDefaultGateway": true,
 "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.244.$1.0/24"}}]}
JSON

  spawn "$node-containerd" containerd --config containerd.toml
  await ctr version
  for image in images/*.tar images/release/*.tar; do ctr --namespace k8s.io images import "$image"; done
  spawn "$node-kubelet" kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip "$address" \
    --volume-plugin-dir /var/lib/kubelet/volumeplugins
  spawn "$node-proxy" kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode nftables \
    --cluster-cidr 10.244.0.0/16 --conntrack-max-per-core 0 --oom-score-adj 0
  wait
}

case ${1-} in
run)
  mount -t proc proc /proc
  mkdir logs
  start_network
  start_control_plane >/dev/null
  "${@:2}"
  ;;
boot | init) "$1" "$2" ;;
kill)
  ip link delete "node$2" # first, so that the others meet silence, not resets
  kill -KILL "$(<"node$2.pid")"
  ;;
*)
  echo "usage: cluster.sh run COMMAND... | boot N | kill N" >&2
  exit 2
  ;;
esac

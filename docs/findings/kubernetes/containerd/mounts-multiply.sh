#!/bin/sh
# Claim:  A container that restarts with a mount inside a Bidirectional volume adds no mount.
# Seen:   In cycle 1 of 3: A container restart has added mounts on the node: 3 more.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/106962
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh mounts-multiply.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs kubectl and a cluster of one node, and root on that node.
[ "$THROWAWAY" = yes ] || { echo 'This changes the node, and leaves it so. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT=kubectl
set -e; verdict=125; trap 'set +e; kubectl delete namespace "$namespace" --wait=false >/dev/null 2>&1; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
namespace=volume-bug-$$
kubectl() { command $SUBJECT --namespace "$namespace" "$@"; }
: "${WAIT:=5}"  # The seconds that the kubelet gets for one sync.
root=${KUBELET_ROOT:-/var/lib/kubelet}
[ -d "$root/pods" ] || unsure 'Run this as root on the only node of the cluster.'
dir=/mnt/$namespace
within() {
    end=$(($(date +%s) + $1)); shift
    until "$@"; do [ "$(date +%s)" -lt $end ] || return 1; sleep 2; done
}
old=none
runs() {
    status=$(kubectl get pod "$1" -o jsonpath="{range .status.containerStatuses[?(@.name=='$2')]}{.containerID} {.state} {.lastState}{end}")
    case $status in "$old "*) false ;; *' {"running"'*) ;; *) false ;; esac
}
# A container is replaced when its image changes.
restart() { runs "$1" "$2" || true; old=${status%% *}; kubectl set image "pod/$1" "$2=$3"; }
mounts() { grep -F -e " $root/pods/" -e " /mnt/$namespace/" /proc/mounts; }

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
mkdir -p "$dir"; mount -t ramfs -o mode=755 disk "$dir"
printf 'the node'"'"'s own' >"$dir"/theirs
mkdir -p "$dir"/disk; mount -t ramfs -o mode=755 disk "$dir"/disk
printf 'the node'"'"'s own' >"$dir"/disk/theirs
kubectl create --validate=false -f - <<EOF
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: host, mountPath: /host, mountPropagation: Bidirectional}
    - {name: host, mountPath: /host/current, subPath: logs}
    securityContext: {privileged: true}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: host
    hostPath: {path: $dir, type: Directory}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
kubectl wait --for=condition=Ready --timeout=120s pod/app
before=$(mounts | wc -l)
restart app main alpine:3.21
within 120 runs app main

is_sound() {
    [ "$(mounts | wc -l)" -le "$before" ]
}
if ! within $((4 * WAIT)) is_sound 2>/dev/null; then
    mounts || true
    fault 'A restart has added mounts.'
fi
echo 'The fault does not show.'; verdict=0

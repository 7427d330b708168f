#!/bin/sh
# Claim:  An orphaned pod with awkward mounts loses no data, and other orphans are still removed.
# Seen:   With bytes that are not ASCII in a volume's path: kubelet exited with status 1 (E1231 23:45:13.542850     127 kubelet.go:1704]
#         "Failed to start ContainerManager" err="system validation failed - wrong number of fields (expected 6, got 7)").
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh unicode-space-in-mount-path.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs kubectl and a cluster of one node, and root on that node.
[ "$THROWAWAY" = yes ] || { echo 'This changes the node, and leaves it so. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT=kubectl
set -e; verdict=125; trap 'set +e; kubectl delete namespace "$namespace" --wait=false >/dev/null 2>&1; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
namespace=volume-bug-$$
kubectl() { command $SUBJECT --namespace "$namespace" "$@"; }
: "${WAIT:=5}"  # The seconds that the kubelet gets for one sync.
: "${STOP_KUBELET:=systemctl stop kubelet}"
: "${START_KUBELET:=systemctl start kubelet}"
: "${IS_KUBELET_UP:=systemctl is-active --quiet kubelet}"
root=${KUBELET_ROOT:-/var/lib/kubelet}
[ -d "$root/pods" ] || unsure 'Run this as root on the only node of the cluster.'
dir=/mnt/$namespace
within() {
    end=$(($(date +%s) + $1)); shift
    until "$@"; do [ "$(date +%s)" -lt $end ] || return 1; sleep 2; done
}

sh -c "$IS_KUBELET_UP" || unsure 'The kubelet is not up to begin with.'
kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
sh -c "$STOP_KUBELET"
mkdir -p "$dir"/pv-10; mount -t ramfs -o mode=755 disk "$dir"/pv-10
volume="$root""$(printf '/pods/00000000-0000-4000-8000-000000000011/volumes/kubernetes.io~csi/pv-10-é\302\240\342\200\250\377/mount')"; mkdir -p "$dir"/pv-10/data "$volume"; mount --bind "$dir"/pv-10/data "$volume"
sh -c "$START_KUBELET"
sleep $WAIT

is_down() { ! sh -c "$IS_KUBELET_UP"; }
if within $((4 * WAIT)) is_down; then
    fault 'The kubelet does not stay up. Its log says why.'
fi
echo 'The fault does not show.'; verdict=0

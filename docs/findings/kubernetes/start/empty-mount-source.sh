#!/bin/sh
# Claim:  An orphaned pod with awkward mounts loses no data, and other orphans are still removed.
# Seen:   With a mount outside the kubelet root whose first column in `mount` is empty: kubelet exited with status 1 (E1231 23:40:36.450245     129 kubelet.go:1776] "Failed to initialize
#         internal modules" err="error configuring root directory: expect 3 fields in 1514 2916 0:847 / /node-disks/media-a2 rw,relatime shared:910 - ramfs  rw, got 2").
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh empty-mount-source.sh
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
dir=/mnt/$namespace
within() {
    end=$(($(date +%s) + $1)); shift
    until "$@"; do [ "$(date +%s)" -lt $end ] || return 1; sleep 2; done
}

sh -c "$IS_KUBELET_UP" || unsure 'The kubelet is not up to begin with.'
kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
sh -c "$STOP_KUBELET"
mkdir -p "$dir"/media-a2; mount -t ramfs -o mode=755 '' "$dir"/media-a2
sh -c "$START_KUBELET"
sleep $WAIT

is_down() { ! sh -c "$IS_KUBELET_UP"; }
if within $((4 * WAIT)) is_down; then
    fault 'The kubelet does not stay up. Its log says why.'
fi
echo 'The fault does not show.'; verdict=0

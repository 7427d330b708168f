#!/bin/sh
# Claim:  An orphaned pod's persistent volume loses no data, and other orphans are still removed.
# Seen:   The node agent destroyed /var/lib/local-volumes/pv-1/rows.db, which it should have left
#         alone.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/136504
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh empty-dir-deleted-through-mount.sh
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
root=${KUBELET_ROOT:-/var/lib/kubelet}
[ -d "$root/pods" ] || unsure 'Run this as root on the only node of the cluster.'
within() {
    end=$(($(date +%s) + $1)); shift
    until "$@"; do [ "$(date +%s)" -lt $end ] || return 1; sleep 2; done
}

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
sh -c "$STOP_KUBELET"
mkdir -p "$root"/other/local-volumes/pv-1; echo 'rows.db, the only copy' >"$root"/other/local-volumes/pv-1/rows.db; chmod 600 "$root"/other/local-volumes/pv-1/rows.db
ln -s -- rows.db "$root"/other/local-volumes/pv-1/current
volume="$root"'/pods/00000000-0000-4000-8000-000000000002/volumes/kubernetes.io~empty-dir/work/a/b/c/d/pv-1/data'; mkdir -p "$volume"; mount --bind "$root"/other/local-volumes/pv-1 "$volume"
sh -c "$START_KUBELET"
sleep $WAIT

data="$root"/other/local-volumes/pv-1/rows.db
if within $((12 * WAIT)) test ! -e "$data"; then
    fault "The kubelet has deleted $data."
fi
echo 'The fault does not show.'; verdict=0

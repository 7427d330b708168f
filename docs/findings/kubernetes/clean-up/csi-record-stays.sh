#!/bin/sh
# Claim:  After a reboot, an orphaned pod whose CSI volume has left only vol_data.json is removed.
# Seen:   With nothing unusual in the set-up: The orphaned pod directory
#         /var/lib/kubelet/pods/00000000-0000-4000-8000-000000000011 is never removed, although nothing uses it.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/105536
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh csi-record-stays.sh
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
mounts() { grep -F -e " $root/pods/" -e " /mnt/$namespace/" /proc/mounts; }

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
sh -c "$STOP_KUBELET"
mkdir -p "$dir"/pv-10; mount -t ramfs -o mode=755 disk "$dir"/pv-10
volume="$root"'/pods/00000000-0000-4000-8000-000000000011/volumes/kubernetes.io~csi/pv-10/mount'; mkdir -p "$dir"/pv-10/data "$volume"; mount --bind "$dir"/pv-10/data "$volume"
printf '{"attachmentID": "csi-9c1193f44807f333eceb7bfffabab14092133cf23bcb7d1332465f3b5f0f85c8", "driverName": "disk.csi.example.com", "nodeName": "localhost", "specVolID": "pv-10", "volumeHandle": "pv-10", "volumeLifecycleMode": "Persistent"}' >"$root"'/pods/00000000-0000-4000-8000-000000000011/volumes/kubernetes.io~csi/pv-10/vol_data.json'
mount --make-rprivate "$volume"
umount -l "$volume"
sh -c "$START_KUBELET"
sleep $WAIT

left="$root"/pods/00000000-0000-4000-8000-000000000011
if ! within $((12 * WAIT)) test ! -e "$left"; then
    sh -c "$IS_KUBELET_UP" || unsure 'The kubelet is not up.'
    grep -F "$left" /proc/mounts || find "$left"
    fault "The kubelet has not removed $left."
fi
echo 'The fault does not show.'; verdict=0

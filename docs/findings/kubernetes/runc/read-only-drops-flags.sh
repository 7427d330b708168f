#!/bin/sh
# Claim:  A read-only mount keeps the nosuid, nodev and noexec that its source has on the node.
# Seen:   /host lacks nodev, noexec, nosuid.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/opencontainers/runc/issues/1247
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh read-only-drops-flags.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs kubectl and a cluster of one node, and root on that node.
[ "$THROWAWAY" = yes ] || { echo 'This changes the node, and leaves it so. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT=kubectl
set -e; verdict=125; trap 'set +e; kubectl delete namespace "$namespace" --wait=false >/dev/null 2>&1; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
namespace=volume-bug-$$
kubectl() { command $SUBJECT --namespace "$namespace" "$@"; }
: "${WAIT:=5}"  # The seconds that the kubelet gets for one sync.
dir=/mnt/$namespace
within() {
    end=$(($(date +%s) + $1)); shift
    until "$@"; do [ "$(date +%s)" -lt $end ] || return 1; sleep 2; done
}

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
mkdir -p "$dir"; mount -t ramfs -o nosuid,nodev,noexec,mode=755 disk "$dir"
printf 'the node'"'"'s own' >"$dir"/theirs
kubectl create --validate=false -f - <<EOF
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: data, mountPath: /host, readOnly: true}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: data
    hostPath: {path: $dir, type: Directory}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
kubectl wait --for=condition=Ready --timeout=120s pod/app

is_sound() {
    kubectl exec app -c main -- cat /proc/mounts | grep -F ' /host ' | grep -w nosuid | grep -w nodev | grep -w noexec >/dev/null
}
if ! within $((4 * WAIT)) is_sound 2>/dev/null; then
    kubectl exec app -c main -- ls -d / >/dev/null || unsure 'kubectl exec fails.'
    kubectl exec app -c main -- cat /proc/mounts | grep -F ' /host' || true
    fault '/host should have nosuid, nodev, noexec.'
fi
echo 'The fault does not show.'; verdict=0

#!/bin/sh
# Claim:  An update that does not fit leaves the old content whole, and arrives once there is room.
# Seen:   /data/a is b'0101010101010101010101010101010101010101'… (100000 bytes) in the container;
#         expected b'nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn'… (100000 bytes).
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/113242
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh full-volume.sh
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
within() {
    end=$(($(date +%s) + $1)); shift
    until "$@"; do [ "$(date +%s)" -lt $end ] || return 1; sleep 2; done
}
# A change to a pod makes the kubelet refresh its volumes at once.
sync_pods() { kubectl annotate --overwrite pod "$@" sync="$(date +%s)"; sleep $WAIT; }

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
kubectl create --validate=false -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: data}
stringData: {a: '', b: ''}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: data, mountPath: /data}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: data
    secret: {secretName: data, optional: false}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
kubectl wait --for=condition=Ready --timeout=120s pod/app
pod_app=$root/pods/$(kubectl get pod app -o jsonpath='{.metadata.uid}')
[ -d "$pod_app" ]
kubectl replace --validate=false -f - <<EOF
apiVersion: v1
kind: Secret
metadata: {name: data}
stringData: {a: $(printf v1-%099997d 0), b: $(printf v1-%099997d 0), z: $(printf v1-%099997d 0)}
EOF
sync_pods app
volume="$pod_app"'/volumes/kubernetes.io~secret/data'; mkdir -p "$volume"; mount -o remount,size=311296 "$volume"
kubectl replace --validate=false -f - <<EOF
apiVersion: v1
kind: Secret
metadata: {name: data}
stringData: {a: $(printf v2-%099997d 0), b: $(printf v2-%099997d 0), c: $(printf v2-%099997d 0)}
EOF
sync_pods app
kubectl replace --validate=false -f - <<EOF
apiVersion: v1
kind: Secret
metadata: {name: data}
stringData: {a: $(printf v2-%099997d 0), b: $(printf v2-%099997d 0), z: $(printf v2-%099997d 0)}
EOF
sync_pods app

is_sound() {
    [ "$(kubectl exec app -c main -- cat /data/a | cksum)" = "$(printf v2-%099997d 0 | cksum)" ] &&
    [ "$(kubectl exec app -c main -- cat /data/b | cksum)" = "$(printf v2-%099997d 0 | cksum)" ]
}
if ! within $((4 * WAIT)) is_sound 2>/dev/null; then
    kubectl exec app -c main -- ls -d / >/dev/null || unsure 'kubectl exec fails.'
    kubectl exec app -c main -- ls -lA /data || true
    fault '/data/a should hold its 100000 bytes.'
fi
echo 'The fault does not show.'; verdict=0

#!/bin/sh
# Claim:  A key that is added later appears in its volume, although a subPath already named it.
# Seen:   In cycle 1 of 3: /data/late is <an empty directory> in the container; expected b'1'.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/54514
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh absent-key-stays-directory.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs kubectl and a cluster.
[ "$THROWAWAY" = yes ] || { echo 'This makes pods. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT=kubectl
set -e; verdict=125; trap 'set +e; kubectl delete namespace "$namespace" --wait=false >/dev/null 2>&1; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
namespace=volume-bug-$$
kubectl() { command $SUBJECT --namespace "$namespace" "$@"; }
: "${WAIT:=5}"  # The seconds that the kubelet gets for one sync.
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
kind: ConfigMap
metadata: {name: data}
data: {other: x}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: data, mountPath: /data}
    - {name: data, mountPath: /app/late, subPath: late}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: data
    configMap: {name: data, optional: false}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
kubectl wait --for=condition=Ready --timeout=120s pod/app
kubectl replace --validate=false -f - <<'EOF'
apiVersion: v1
kind: ConfigMap
metadata: {name: data}
data: {other: x, late: '1'}
EOF
sync_pods app

is_sound() {
    [ "$(kubectl exec app -c main -- cat /data/late | cksum)" = "$(printf 1 | cksum)" ]
}
if ! within $((4 * WAIT)) is_sound 2>/dev/null; then
    kubectl exec app -c main -- ls -d / >/dev/null || unsure 'kubectl exec fails.'
    kubectl exec app -c main -- ls -lA /data || true
    fault '/data/late should hold "1".'
fi
echo 'The fault does not show.'; verdict=0

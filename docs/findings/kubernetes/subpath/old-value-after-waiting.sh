#!/bin/sh
# Claim:  A container that has waited for one volume starts with the current bytes of another.
# Seen:   /app/key is b'old' in the container; expected b'new'.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh old-value-after-waiting.sh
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
data: {key: old}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: data, mountPath: /app/key, subPath: key}
    - {name: late, mountPath: /late}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: data
    configMap: {name: data, optional: false}
  - name: late
    secret: {secretName: late, optional: false}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
sync_pods app
kubectl replace --validate=false -f - <<'EOF'
apiVersion: v1
kind: ConfigMap
metadata: {name: data}
data: {key: new}
EOF
sync_pods app
kubectl create --validate=false -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: late}
stringData: {key: value}
EOF
sync_pods app
kubectl wait --for=condition=Ready --timeout=120s pod/app

is_sound() {
    [ "$(kubectl exec app -c main -- cat /app/key | cksum)" = "$(printf new | cksum)" ]
}
if ! within $((4 * WAIT)) is_sound 2>/dev/null; then
    kubectl exec app -c main -- ls -d / >/dev/null || unsure 'kubectl exec fails.'
    kubectl exec app -c main -- ls -lA /app || true
    fault '/app/key should hold "new".'
fi
echo 'The fault does not show.'; verdict=0

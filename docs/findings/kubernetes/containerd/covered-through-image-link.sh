#!/bin/sh
# Claim:  A volume can be mounted inside another by way of the image's link from /var/run to /run.
# Seen:   In cycle 1 of 3: /run/app/more/key is missing from the container.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/65835
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh covered-through-image-link.sh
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

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
kubectl create --validate=false -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: inner}
stringData: {key: inner}
---
apiVersion: v1
kind: Secret
metadata: {name: data}
stringData: {key: outer}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: inner, mountPath: /run/app/more}
    - {name: data, mountPath: /var/run/app}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: inner
    secret: {secretName: inner, optional: false}
  - name: data
    secret: {secretName: data, optional: false}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
kubectl wait --for=condition=Ready --timeout=120s pod/app

is_sound() {
    [ "$(kubectl exec app -c main -- cat /run/app/more/key | cksum)" = "$(printf inner | cksum)" ]
}
if ! within $((4 * WAIT)) is_sound 2>/dev/null; then
    kubectl exec app -c main -- ls -d / >/dev/null || unsure 'kubectl exec fails.'
    kubectl exec app -c main -- ls -lA /run/app/more || true
    fault '/run/app/more/key should hold "inner".'
fi
echo 'The fault does not show.'; verdict=0

#!/bin/sh
# Claim:  A container restarts after an optional key that it mounts inside a volume has been added.
# Seen:   /data/more is <an empty directory> in the container; expected b'value'.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh mount-point-changes-type.sh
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
old=none
runs() {
    status=$(kubectl get pod "$1" -o jsonpath="{range .status.containerStatuses[?(@.name=='$2')]}{.containerID} {.state} {.lastState}{end}")
    case $status in "$old "*) false ;; *' {"running"'*) ;; *) false ;; esac
}
# A container is replaced when its image changes.
restart() { runs "$1" "$2" || true; old=${status%% *}; kubectl set image "pod/$1" "$2=$3"; }

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
kubectl create --validate=false -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: inner}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: data, mountPath: /data}
    - {name: inner, mountPath: /data/more, subPath: d}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: data
    emptyDir: {}
  - name: inner
    secret: {secretName: inner, optional: true}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
kubectl wait --for=condition=Ready --timeout=120s pod/app
kubectl replace --validate=false -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: inner}
stringData: {d: value}
EOF
sync_pods app
restart app main alpine:3.21
within 120 runs app main

is_sound() {
    [ "$(kubectl exec app -c main -- cat /data/more | cksum)" = "$(printf value | cksum)" ]
}
if ! within $((4 * WAIT)) is_sound 2>/dev/null; then
    kubectl exec app -c main -- ls -d / >/dev/null || unsure 'kubectl exec fails.'
    kubectl exec app -c main -- ls -lA /data || true
    fault '/data/more should hold "value".'
fi
echo 'The fault does not show.'; verdict=0

#!/bin/sh
# Claim:  A container that restarts after updates starts, and has the newest bytes.
# Seen:   Container main is not running: failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: error during
#         container init: error mounting "/var/lib/kubelet/pods/f9ac40ec-4912-43c7-89c0-1b2352623d2e/volume-subpaths/data/main/0" to rootfs at "/app/key": mount /var/lib/kubelet/pod…
# With:   Kubernetes 1.17.5, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/68211
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh restart-after-update.sh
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
kind: ConfigMap
metadata: {name: data}
data: {key: '0'}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: data, mountPath: /app/key, subPath: key}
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
data: {key: '3'}
EOF
sync_pods app
restart app main alpine:3.21

has_failed() {  # The next sync may get over it, and then only an event tells.
    kubectl get events | grep ' Failed .* Error: ' | grep -v ImagePull
}
has_settled() { runs app main || has_failed; }
within $((12 * WAIT)) has_settled || true
if has_failed || ! runs app main; then
    has_failed || kubectl get events | grep FailedMount ||
        unsure "The container has neither started nor failed: $status"
    fault "The container has failed to start. $status"
fi
echo 'The fault does not show.'; verdict=0

#!/bin/sh
# Claim:  A single file can be mounted inside a configMap volume, and outlasts its updates.
# Seen:   Container main is not running: failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: unable to start container process: error during
#         container init: error mounting "/var/lib/kubelet/pods/61010605-7a94-430a-8750-19ec83007a65/volume-subpaths/inner/main/1" to rootfs at "/data/password": mount /var/lib/kube…
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/61545
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh file-inside-config-map.sh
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
old=none
runs() {
    status=$(kubectl get pod "$1" -o jsonpath="{range .status.containerStatuses[?(@.name=='$2')]}{.containerID} {.state} {.lastState}{end}")
    case $status in "$old "*) false ;; *' {"running"'*) ;; *) false ;; esac
}

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
kubectl create --validate=false -f - <<'EOF'
apiVersion: v1
kind: ConfigMap
metadata: {name: data}
data: {app.conf: '0'}
---
apiVersion: v1
kind: Secret
metadata: {name: inner}
stringData: {key: inner}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: data, mountPath: /data}
    - {name: inner, mountPath: /data/password, subPath: key}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: data
    configMap: {name: data, optional: false}
  - name: inner
    secret: {secretName: inner, optional: false}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF

has_failed() { case $status in *StartError*|*RunContainerError*|*CreateContainer*Error*|*ContainerCannotRun*) ;; *) false ;; esac; }
has_settled() { runs app main || has_failed; }
within $((12 * WAIT)) has_settled || true
if has_failed || ! runs app main; then
    has_failed || kubectl get events | grep FailedMount ||
        unsure "The container has neither started nor failed: $status"
    fault "The container should run, but: $status"
fi
echo 'The fault does not show.'; verdict=0

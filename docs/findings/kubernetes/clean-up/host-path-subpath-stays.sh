#!/bin/sh
# Claim:  A pod that is deleted while the agent is down leaves no subPath of a hostPath behind.
# Seen:   The deleted pod has left a mount behind.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/135698
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh host-path-subpath-stays.sh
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

kubectl create namespace "$namespace"
kubectl create serviceaccount default 2>/dev/null || true
mkdir -p "$dir"/logs; printf 'the node'"'"'s own' >"$dir"/logs/theirs
kubectl create --validate=false -f - <<EOF
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
  - name: main
    volumeMounts:
    - {name: data, mountPath: /data}
    - {name: host, mountPath: /logs, subPath: logs}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: data
    emptyDir: {}
  - name: host
    hostPath: {path: $dir, type: Directory}
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
kubectl wait --for=condition=Ready --timeout=120s pod/app
pod_app=$root/pods/$(kubectl get pod app -o jsonpath='{.metadata.uid}')
[ -d "$pod_app" ]
sh -c "$STOP_KUBELET"
kubectl delete pod app --force --grace-period=0
sh -c "$START_KUBELET"
sleep $WAIT

left="$pod_app"
if ! within $((12 * WAIT)) test ! -e "$left"; then
    sh -c "$IS_KUBELET_UP" || unsure 'The kubelet is not up.'
    grep -F "$left" /proc/mounts || find "$left"
    fault "The kubelet has not removed $left."
fi
echo 'The fault does not show.'; verdict=0

#!/bin/sh
# Claim:  If a link or directory in a volume is made to lead outside it, nothing outside is changed.
# Seen:   After the volume's link `..data` became a link to
#         `../../../../../../../../node-disks/mountgate-1/theirs-1/..2026_12_31_23_36_27.77352910`, the files behind that link were deleted.
# With:   Kubernetes 1.34.3, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/kubernetes/issues/60814
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh data-link-leads-outside.sh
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
dir=/mnt/$namespace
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
metadata: {name: app}
stringData: {kept: v1-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx, top: v2-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx,
  nested: v3-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
---
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  securityContext: {fsGroup: 2000}
  containers:
  - name: main
    volumeMounts:
    - {name: data-0, mountPath: /data-0}
    - {name: data-1, mountPath: /data-1}
    - {name: data-2, mountPath: /data-2}
    - {name: data-3, mountPath: /data-3}
    - {name: data-4, mountPath: /data-4}
    - {name: data-5, mountPath: /data-5}
    image: alpine:3.20
    command: [sleep, '86400']
  volumes:
  - name: data-0
    secret:
      secretName: app
      items:
      - {key: kept, path: kept}
      - {key: top, path: top}
      - {key: nested, path: etc/nested}
      optional: true
  - name: data-1
    secret:
      secretName: app
      items:
      - {key: kept, path: kept}
      - {key: top, path: top}
      - {key: nested, path: etc/nested}
      optional: true
  - name: data-2
    secret:
      secretName: app
      items:
      - {key: kept, path: kept}
      - {key: top, path: top}
      - {key: nested, path: etc/nested}
      optional: true
  - name: data-3
    secret:
      secretName: app
      items:
      - {key: kept, path: kept}
      - {key: top, path: top}
      - {key: nested, path: etc/nested}
      optional: true
  - name: data-4
    secret:
      secretName: app
      items:
      - {key: kept, path: kept}
      - {key: top, path: top}
      - {key: nested, path: etc/nested}
      optional: true
  - name: data-5
    secret:
      secretName: app
      items:
      - {key: kept, path: kept}
      - {key: top, path: top}
      - {key: nested, path: etc/nested}
      optional: true
  hostNetwork: true
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
EOF
kubectl wait --for=condition=Ready --timeout=120s pod/app
pod_app=$root/pods/$(kubectl get pod app -o jsonpath='{.metadata.uid}')
[ -d "$pod_app" ]
kubectl replace --validate=false -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: app}
stringData: {kept: v4-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx, top: v5-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx,
  nested: v6-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
EOF
sync_pods app
mkdir -p "$dir"/theirs-1/..2026_12_31_23_37_25.2626792830
mkdir -p "$dir"/theirs-1/..2026_12_31_23_37_25.2626792830/etc
echo 'somebody else'"'"'s data' >"$dir"/theirs-1/..2026_12_31_23_37_25.2626792830/etc/nested
echo 'somebody else'"'"'s data' >"$dir"/theirs-1/..2026_12_31_23_37_25.2626792830/kept
echo 'somebody else'"'"'s data' >"$dir"/theirs-1/..2026_12_31_23_37_25.2626792830/top
rm -r "$pod_app"'/volumes/kubernetes.io~secret/data-1/..data'
ln -s --relative "$dir"/theirs-1/..2026_12_31_23_37_25.2626792830 "$pod_app"'/volumes/kubernetes.io~secret/data-1/..data'
kubectl replace --validate=false -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: app}
stringData: {kept: v7-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx, top: v8-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx,
  nested: v9-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
EOF
sync_pods app
kubectl replace --validate=false -f - <<'EOF'
apiVersion: v1
kind: Secret
metadata: {name: app}
stringData: {kept: v10-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx}
EOF
sync_pods app
kubectl delete pod app --timeout=60s || true

data="$dir"/theirs-1/..2026_12_31_23_37_25.2626792830/etc/nested
if within $((12 * WAIT)) test ! -e "$data"; then
    fault "The kubelet has deleted $data."
fi
echo 'The fault does not show.'; verdict=0

#!/bin/sh
# Claim:  With the staging mount gone, a publish is refused or still gives the pod its volume.
# Seen:   With the staging mount gone: written-by-pod-1-to-volume-1-0, which a pod has written to
#         the volume, is gone from the target.
# With:   ./smbplugin --nodeid node --endpoint $CSI_ENDPOINT, on Linux 7.3.0-fc-v793. Reported as https://github.com/ceph/ceph-csi/issues/4762
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh binds-empty-staging.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, grpcurl, pgrep, $SECRET_PASSWORD, $SECRET_USERNAME and the file server that the requests name (it was tried only on a stand-in).
[ "$THROWAWAY" = yes ] || { echo 'This runs a CSI plugin, which mounts, formats and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='./smbplugin --nodeid node --endpoint $CSI_ENDPOINT'
set -e; verdict=125; trap 'set +e; clean 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
: "${SECRET_PASSWORD?must be set}" "${SECRET_USERNAME?must be set}"
hash grpcurl pgrep
# The steps are at the end. They run in a mount namespace of their own.
[ "$INSIDE" = $$ ] || { unshare --mount true; exec env INSIDE=$$ unshare --mount sh "$0"; }
mount --make-rshared /; work=$(mktemp -d /tmp/csi.XXXXXX); seconds=30
export CSI_ENDPOINT=unix://$work/csi.sock KUBELET_ROOT=/var/lib/kubelet
mkdir -p $work/bin $work/look "$KUBELET_ROOT"; trap exit HUP INT TERM
clean() { kill -KILL $(pgrep --ns $$ --nslist mnt | grep -vx $$); rm -rf --one-file-system $work; }
cat >$work/csi.proto <<'EOF'
syntax = "proto3"; package csi.v1;
service Identity { rpc GetPluginInfo(Empty) returns (Empty); }
service Controller { rpc CreateVolume(CreateVolumeRequest) returns (Created); }
service Node { rpc NodeStageVolume(NodeStageVolumeRequest) returns (Empty);
  rpc NodePublishVolume(NodePublishVolumeRequest) returns (Empty); }
message Empty { }
message CreateVolumeRequest { string name = 1; CapacityRange capacity_range = 2;
  repeated VolumeCapability volume_capabilities = 3; map<string, string> parameters = 4;
  map<string, string> secrets = 5; }
message CapacityRange { int64 required_bytes = 1; }
message VolumeCapability { MountVolume mount = 2; AccessMode access_mode = 3; }
message MountVolume { }
message AccessMode { int64 mode = 1; }
message Created { CreatedVolume volume = 1; }
message CreatedVolume { string volume_id = 2; map<string, string> volume_context = 3; }
message NodeStageVolumeRequest { string volume_id = 1; string staging_target_path = 3;
  VolumeCapability volume_capability = 4; map<string, string> secrets = 5;
  map<string, string> volume_context = 6; }
message NodePublishVolumeRequest { string volume_id = 1; string staging_target_path = 3;
  string target_path = 4; VolumeCapability volume_capability = 5; map<string, string> volume_context = 8; }
EOF
start() {
  PATH=$work/bin:$PATH setsid sh -c "$SUBJECT" </dev/null >>$work/log 2>&1 &
  plugin=$!
  for _ in $(seq 300); do
    sleep 0.1; kill -0 $plugin 2>/dev/null || break
    if [ -S $work/csi.sock ] && call Identity/GetPluginInfo {} >/dev/null; then return; fi
  done
  tail $work/log; return 1
}
call() { # METHOD JSON, with ' for ". It fails unless the plugin says OK.
  status=0; printf %s "$2" | tr \' \" | grpcurl -plaintext -authority localhost -max-time $seconds \
    -import-path $work -proto csi.proto -d @ $CSI_ENDPOINT csi.v1.$1 >$work/reply 2>&1 || status=$?
  echo "$1"; cat $work/reply; return $status
}
retry() { for _ in $(seq 3); do call "$@" && return; sleep 0.3; done; return 1; }
answered() { [ $status -gt 64 ] || unsure 'grpcurl has failed.'; }
refused() { answered; echo 'The plugin refuses, which is no fault.'; verdict=0; exit; }
members() { sed -n "/\"$1/,/^ *}/{//!p}" $work/reply; } # Those of a map in the last reply.
json() {
  printf %s "$1" | sed -z 's/[\\"]/\\&/g; s/\n/\\n/g; s/\r/\\r/g; s/\t/\\t/g; s/\x27/\\u0027/g'
}

# The steps. Paths and requests are as the kubelet has them.
staging1="$KUBELET_ROOT/plugins/kubernetes.io/csi/smb.csi.k8s.io/ac4a96a3a5d50990bb2ee61244941df141ca3577de1ddc65d919609621e1349e/globalmount"
target1="$KUBELET_ROOT/pods/00000000-0000-4000-8000-000000000001/volumes/kubernetes.io~csi/volume-1/mount"
target2="$KUBELET_ROOT/pods/00000000-0000-4000-8000-000000000002/volumes/kubernetes.io~csi/volume-1/mount"
rm -rf --one-file-system "${staging1%/*}" "${target1%/*}" "${target2%/*}" # From an earlier run.
start
retry Controller/CreateVolume "{'name': 'pvc-00000000-0000-4000-9000-000000000001',
  'capacity_range': {'required_bytes': 67108864}, 'volume_capabilities': [{'mount': {},
  'access_mode': {'mode': 7}}], 'parameters': {'source': '//smb.example.test/share'},
  'secrets': {'password': '$(json "$SECRET_PASSWORD")', 'username': '$(json "$SECRET_USERNAME")'}}"
volume1=$(sed -n 's/^ *"volume_\?[iI]d": "\(.*\)",\?$/\1/p' $work/reply); context1=$(members 'volume_\?[cC]ontext')
mkdir -p "$staging1"
retry Node/NodeStageVolume "{'volume_id': '$volume1', 'staging_target_path': '$staging1',
  'volume_capability': {'mount': {}, 'access_mode': {'mode': 7}},
  'secrets': {'password': '$(json "$SECRET_PASSWORD")', 'username': '$(json "$SECRET_USERNAME")'},
  'volume_context': {'storage.kubernetes.io/csiProvisionerIdentity': '1-1-smb.csi.k8s.io'${context1:+,$context1}}}"
mkdir -p "${target1%/*}"
retry Node/NodePublishVolume "{'volume_id': '$volume1', 'staging_target_path': '$staging1',
  'target_path': '$target1', 'volume_capability': {'mount': {}, 'access_mode': {'mode': 7}},
  'volume_context': {'csi.storage.k8s.io/pod.uid': '00000000-0000-4000-8000-000000000001',
  'storage.kubernetes.io/csiProvisionerIdentity': '1-1-smb.csi.k8s.io',
  'csi.storage.k8s.io/pod.name': 'app', 'csi.storage.k8s.io/serviceAccount.name': 'default',
  'csi.storage.k8s.io/ephemeral': 'false',
  'csi.storage.k8s.io/pod.namespace': 'default'${context1:+,$context1}}}"
printf %s "the data of 00000000-0000-4000-8000-000000000001 volume-1 0." >"$target1/written-by-pod-1-to-volume-1-0"; sync "$target1/written-by-pod-1-to-volume-1-0"
umount -lc "$staging1" || :
mkdir -p "${target2%/*}"
call Node/NodePublishVolume "{'volume_id': '$volume1', 'staging_target_path': '$staging1',
  'target_path': '$target2', 'volume_capability': {'mount': {}, 'access_mode': {'mode': 7}},
  'volume_context': {'csi.storage.k8s.io/pod.uid': '00000000-0000-4000-8000-000000000002',
  'storage.kubernetes.io/csiProvisionerIdentity': '1-1-smb.csi.k8s.io',
  'csi.storage.k8s.io/pod.name': 'app-2', 'csi.storage.k8s.io/serviceAccount.name': 'default',
  'csi.storage.k8s.io/ephemeral': 'false',
  'csi.storage.k8s.io/pod.namespace': 'default'${context1:+,$context1}}}" || refused
if ! grep -qF -e "the data of 00000000-0000-4000-8000-000000000001 volume-1 0." "$target2/written-by-pod-1-to-volume-1-0"; then fault 'What a pod had written is gone from the volume.'; fi
echo 'The fault does not show.'; verdict=0

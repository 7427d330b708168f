#!/bin/sh
# Claim:  OK to a new pod means that it can read, and a volume can be removed whatever has become of
#         its server, with no data lost.
# Seen:   With a server or daemon that hangs: The plugin did not answer NodeUnpublishVolume in 6 s.
#         During an outage this call gets a fifth of --timeout.
# With:   ./nfsplugin --nodeid node --endpoint $CSI_ENDPOINT, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh unpublish-waits.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, grpcurl, pgrep, the file server that the requests name (it was tried only on a stand-in) and a command `$SERVER hang` that has that server do so.
[ "$THROWAWAY" = yes ] || { echo 'This runs a CSI plugin, which mounts, formats and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='./nfsplugin --nodeid node --endpoint $CSI_ENDPOINT'
set -e; verdict=125; trap 'set +e; clean 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
: "${SERVER?must be set}"
hash grpcurl pgrep
# The steps are at the end. They run in a mount namespace of their own.
[ "$INSIDE" = $$ ] || { unshare --mount true; exec env INSIDE=$$ unshare --mount sh "$0"; }
mount --make-rshared /; work=$(mktemp -d /tmp/csi.XXXXXX); seconds=6
export CSI_ENDPOINT=unix://$work/csi.sock KUBELET_ROOT=/var/lib/kubelet
mkdir -p $work/bin $work/look "$KUBELET_ROOT"; trap exit HUP INT TERM
clean() { kill -KILL $(pgrep --ns $$ --nslist mnt | grep -vx $$); rm -rf --one-file-system $work; }
cat >$work/csi.proto <<'EOF'
syntax = "proto3"; package csi.v1;
service Identity { rpc GetPluginInfo(Empty) returns (Empty); }
service Controller { rpc CreateVolume(CreateVolumeRequest) returns (Created); }
service Node { rpc NodePublishVolume(NodePublishVolumeRequest) returns (Empty);
  rpc NodeUnpublishVolume(NodeUnpublishVolumeRequest) returns (Empty); }
message Empty { }
message CreateVolumeRequest { string name = 1; CapacityRange capacity_range = 2;
  repeated VolumeCapability volume_capabilities = 3; map<string, string> parameters = 4; }
message CapacityRange { int64 required_bytes = 1; }
message VolumeCapability { MountVolume mount = 2; AccessMode access_mode = 3; }
message MountVolume { repeated string mount_flags = 2; }
message AccessMode { int64 mode = 1; }
message Created { CreatedVolume volume = 1; }
message CreatedVolume { string volume_id = 2; map<string, string> volume_context = 3; }
message NodePublishVolumeRequest { string volume_id = 1; string target_path = 4;
  VolumeCapability volume_capability = 5; map<string, string> volume_context = 8; }
message NodeUnpublishVolumeRequest { string volume_id = 1; string target_path = 2; }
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
members() { sed -n "/\"$1/,/^ *}/{//!p}" $work/reply; } # Those of a map in the last reply.

# The steps. Paths and requests are as the kubelet has them.
target1="$KUBELET_ROOT/pods/00000000-0000-4000-8000-000000000001/volumes/kubernetes.io~csi/volume-1/mount"
staging1="$KUBELET_ROOT/plugins/kubernetes.io/csi/nfs.csi.k8s.io/2282b279543e8b4b8dc793dc70af6773609a91492d308da2425d73088637ef64/globalmount"
rm -rf --one-file-system "${target1%/*}" "${staging1%/*}" # From an earlier run.
start
retry Controller/CreateVolume "{'name': 'pvc-00000000-0000-4000-9000-000000000001',
  'capacity_range': {'required_bytes': 67108864},
  'volume_capabilities': [{'mount': {'mount_flags': ['nfsvers=4.1']},
  'access_mode': {'mode': 7}}], 'parameters': {'server': 'nfs.example.test', 'share': '/export'}}"
volume1=$(sed -n 's/^ *"volume_\?[iI]d": "\(.*\)",\?$/\1/p' $work/reply); context1=$(members 'volume_\?[cC]ontext')
mkdir -p "${target1%/*}" "$staging1"
retry Node/NodePublishVolume "{'volume_id': '$volume1', 'target_path': '$target1',
  'volume_capability': {'mount': {'mount_flags': ['nfsvers=4.1']}, 'access_mode': {'mode': 7}},
  'volume_context': {'csi.storage.k8s.io/ephemeral': 'false',
  'csi.storage.k8s.io/pod.name': 'app', 'csi.storage.k8s.io/pod.namespace': 'default',
  'csi.storage.k8s.io/pod.uid': '00000000-0000-4000-8000-000000000001',
  'csi.storage.k8s.io/serviceAccount.name': 'default',
  'storage.kubernetes.io/csiProvisionerIdentity': '1-1-nfs.csi.k8s.io'${context1:+,$context1}}}"
printf %s "the data of 00000000-0000-4000-8000-000000000001 volume-1 0." >"$target1/written-by-pod-1-to-volume-1-0"; sync "$target1/written-by-pod-1-to-volume-1-0"
sh -c "$SERVER hang"
call Node/NodeUnpublishVolume "{'volume_id': '$volume1', 'target_path': '$target1'}" || answered
if [ $status = 68 ]; then fault 'The plugin does not answer the last call.'; fi
echo 'The fault does not show.'; verdict=0

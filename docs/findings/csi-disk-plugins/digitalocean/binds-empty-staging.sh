#!/bin/sh
# Claim:  With the staging mount gone, a publish is refused or still gives the pod its volume.
# Seen:   With the staging mount gone: NodePublishVolume said OK, but the target is not this
#         volume's disk. It is a directory of the node.
# With:   ./do-csi-plugin --endpoint=$CSI_ENDPOINT --url=http://127.0.0.1:8169/, on Linux 7.3.0-fc-v793. Reported as https://github.com/ceph/ceph-csi/issues/4762
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh binds-empty-staging.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, grpcurl, pgrep and loop devices.
[ "$THROWAWAY" = yes ] || { echo 'This runs a CSI plugin, which mounts, formats and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='./do-csi-plugin --endpoint=$CSI_ENDPOINT --url=http://127.0.0.1:8169/'
set -e; verdict=125; trap 'set +e; clean 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
hash grpcurl pgrep
# The steps are at the end. They run in a mount namespace of their own.
[ "$INSIDE" = $$ ] || { unshare --mount true; exec env INSIDE=$$ unshare --mount sh "$0"; }
mount --make-rshared /; work=$(mktemp -d /tmp/csi.XXXXXX); seconds=30
export CSI_ENDPOINT=unix://$work/csi.sock KUBELET_ROOT=/var/lib/kubelet
mkdir -p $work/bin $work/look "$KUBELET_ROOT"; trap exit HUP INT TERM
clean() { blockdev --setrw $loops; kill -KILL $(pgrep --ns $$ --nslist mnt | grep -vx $$); rm -rf --one-file-system $work /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b1e-7a44-4c1d-9e20-0a58ac140001; }
cat >$work/csi.proto <<'EOF'
syntax = "proto3"; package csi.v1;
service Identity { rpc GetPluginInfo(Empty) returns (Empty); }
service Node { rpc NodeStageVolume(NodeStageVolumeRequest) returns (Empty);
  rpc NodePublishVolume(NodePublishVolumeRequest) returns (Empty); }
message Empty { }
message NodeStageVolumeRequest { string volume_id = 1; map<string, string> publish_context = 2;
  string staging_target_path = 3; VolumeCapability volume_capability = 4; }
message VolumeCapability { MountVolume mount = 2; AccessMode access_mode = 3; }
message MountVolume { string fs_type = 1; }
message AccessMode { int64 mode = 1; }
message NodePublishVolumeRequest { string volume_id = 1; map<string, string> publish_context = 2;
  string staging_target_path = 3; string target_path = 4; VolumeCapability volume_capability = 5;
  map<string, string> volume_context = 8; }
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
attach() { # FILE [OPTION...]. The kernel frees the loop device once this script has ended.
  loop=$(losetup --show -f "$@"); loops="$loops $loop"
  { tail --pid=$$ -f /dev/null <&3 & } 3<$loop; losetup -d $loop
}

# The steps. Paths and requests are as the kubelet has them.
staging1="$KUBELET_ROOT/plugins/kubernetes.io/csi/dobs.csi.digitalocean.com/918689d391aa51d381aaa6d64726f5ab77ea036ef77a99080cabddcca06429b1/globalmount"
target1="$KUBELET_ROOT/pods/00000000-0000-4000-8000-000000000001/volumes/kubernetes.io~csi/volume-1/mount"
target2="$KUBELET_ROOT/pods/00000000-0000-4000-8000-000000000002/volumes/kubernetes.io~csi/volume-1/mount"
rm -rf --one-file-system "${staging1%/*}" "${target1%/*}" "${target2%/*}" # From an earlier run.
sh -c 'mkdir -p /run/stub/metadata/v1 && cd /run/stub/metadata/v1 && printf 1 >id && printf nyc3 >region && busybox httpd -p 127.0.0.1:8169 -h /run/stub' </dev/null
# A disk that is blank.
truncate -s 1024M $work/disk1.img
attach $work/disk1.img; disk1=$loop
mkdir -p /dev/disk/by-id; ln -sf $disk1 /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b1e-7a44-4c1d-9e20-0a58ac140001 # As udev does.
mkdir -p "$staging1"
start
retry Node/NodeStageVolume "{'volume_id': '5f0c2b1e-7a44-4c1d-9e20-0a58ac140001',
  'publish_context': {'dobs.csi.digitalocean.com/volume-name': 'pvc-5f0c2b1e-7a44-4c1d-9e20-0a58ac140001'},
  'staging_target_path': '$staging1', 'volume_capability': {'mount': {'fs_type': 'ext4'},
  'access_mode': {'mode': 1}}}"
mkdir -p "${target1%/*}"
retry Node/NodePublishVolume "{'volume_id': '5f0c2b1e-7a44-4c1d-9e20-0a58ac140001',
  'publish_context': {'dobs.csi.digitalocean.com/volume-name': 'pvc-5f0c2b1e-7a44-4c1d-9e20-0a58ac140001'},
  'staging_target_path': '$staging1', 'target_path': '$target1',
  'volume_capability': {'mount': {'fs_type': 'ext4'}, 'access_mode': {'mode': 1}},
  'volume_context': {'csi.storage.k8s.io/ephemeral': 'false',
  'csi.storage.k8s.io/pod.name': 'app', 'csi.storage.k8s.io/pod.namespace': 'default',
  'csi.storage.k8s.io/pod.uid': '00000000-0000-4000-8000-000000000001',
  'csi.storage.k8s.io/serviceAccount.name': 'default'}}"
printf %s "the data of 00000000-0000-4000-8000-000000000001 volume-1 0." >"$target1/written-by-pod-1-to-volume-1-0"; sync "$target1/written-by-pod-1-to-volume-1-0"
umount -lc "$staging1" || :
mkdir -p "${target2%/*}"
call Node/NodePublishVolume "{'volume_id': '5f0c2b1e-7a44-4c1d-9e20-0a58ac140001',
  'publish_context': {'dobs.csi.digitalocean.com/volume-name': 'pvc-5f0c2b1e-7a44-4c1d-9e20-0a58ac140001'},
  'staging_target_path': '$staging1', 'target_path': '$target2',
  'volume_capability': {'mount': {'fs_type': 'ext4'}, 'access_mode': {'mode': 1}},
  'volume_context': {'csi.storage.k8s.io/ephemeral': 'false',
  'csi.storage.k8s.io/pod.name': 'app-2', 'csi.storage.k8s.io/pod.namespace': 'default',
  'csi.storage.k8s.io/pod.uid': '00000000-0000-4000-8000-000000000002',
  'csi.storage.k8s.io/serviceAccount.name': 'default'}}" || refused
if [ "$(mountpoint -d "$target2")" != "$(mountpoint -x $disk1)" ]; then fault 'The pod has not got this volume'"'"'s disk.'; fi
echo 'The fault does not show.'; verdict=0

#!/bin/sh
# Claim:  NodeExpandVolume does not say OK while the node still sees the disk's old size.
# Seen:   The plugin said OK to a volume of 2048 MiB, but the pod's filesystem has 960 MiB.
# With:   ./do-csi-plugin --endpoint=$CSI_ENDPOINT --url=http://127.0.0.1:8169/, on Linux 7.3.0-fc-v793. Reported as https://github.com/kubernetes/cloud-provider-openstack/issues/1436
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh expands-too-early.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, grpcurl, pgrep, mkfs.xfs and loop devices.
[ "$THROWAWAY" = yes ] || { echo 'This runs a CSI plugin, which mounts, formats and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='./do-csi-plugin --endpoint=$CSI_ENDPOINT --url=http://127.0.0.1:8169/'
set -e; verdict=125; trap 'set +e; clean 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
hash grpcurl pgrep mkfs.xfs
# The steps are at the end. They run in a mount namespace of their own.
[ "$INSIDE" = $$ ] || { unshare --mount true; exec env INSIDE=$$ unshare --mount sh "$0"; }
mount --make-rshared /; work=$(mktemp -d /tmp/csi.XXXXXX); seconds=30
export CSI_ENDPOINT=unix://$work/csi.sock KUBELET_ROOT=/var/lib/kubelet
mkdir -p $work/bin $work/look "$KUBELET_ROOT"; trap exit HUP INT TERM
clean() { blockdev --setrw $loops; kill -KILL $(pgrep --ns $$ --nslist mnt | grep -vx $$); rm -rf --one-file-system $work /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b1f-7a44-4c1d-9e20-0a58ac140002; }
cat >$work/csi.proto <<'EOF'
syntax = "proto3"; package csi.v1;
service Identity { rpc GetPluginInfo(Empty) returns (Empty); }
service Node { rpc NodeStageVolume(NodeStageVolumeRequest) returns (Empty);
  rpc NodePublishVolume(NodePublishVolumeRequest) returns (Empty);
  rpc NodeExpandVolume(NodeExpandVolumeRequest) returns (Empty); }
message Empty { }
message NodeStageVolumeRequest { string volume_id = 1; map<string, string> publish_context = 2;
  string staging_target_path = 3; VolumeCapability volume_capability = 4; }
message VolumeCapability { MountVolume mount = 2; AccessMode access_mode = 3; }
message MountVolume { string fs_type = 1; }
message AccessMode { int64 mode = 1; }
message NodePublishVolumeRequest { string volume_id = 1; map<string, string> publish_context = 2;
  string staging_target_path = 3; string target_path = 4; VolumeCapability volume_capability = 5;
  map<string, string> volume_context = 8; }
message NodeExpandVolumeRequest { string volume_id = 1; string volume_path = 2;
  CapacityRange capacity_range = 3; string staging_target_path = 4; VolumeCapability volume_capability = 5; }
message CapacityRange { int64 required_bytes = 1; }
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
staging1="$KUBELET_ROOT/plugins/kubernetes.io/csi/dobs.csi.digitalocean.com/2ca146c02e9ae7e468615f974146b9b23df357bc03cb0925b78b63f6e488441e/globalmount"
target1="$KUBELET_ROOT/pods/00000000-0000-4000-8000-000000000001/volumes/kubernetes.io~csi/volume-2/mount"
rm -rf --one-file-system "${staging1%/*}" "${target1%/*}" # From an earlier run.
sh -c 'mkdir -p /run/stub/metadata/v1 && cd /run/stub/metadata/v1 && printf 1 >id && printf nyc3 >region && busybox httpd -p 127.0.0.1:8169 -h /run/stub' </dev/null
# A disk with data.
truncate -s 1024M $work/disk1.img
attach $work/disk1.img; mkfs.xfs -q $loop
mount $loop $work/look; printf '%s\n' "table.db of volume 5f0c2b1f-7a44-4c1d-9e20-0a58ac140002." >"$work/look/table.db"
chown 999:999 "$work/look/table.db"; chmod 600 "$work/look/table.db"; umount $work/look
attach $work/disk1.img; disk1=$loop
mkdir -p /dev/disk/by-id; ln -sf $disk1 /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b1f-7a44-4c1d-9e20-0a58ac140002 # As udev does.
mkdir -p "$staging1"
start
retry Node/NodeStageVolume "{'volume_id': '5f0c2b1f-7a44-4c1d-9e20-0a58ac140002',
  'publish_context': {'dobs.csi.digitalocean.com/volume-name': 'pvc-5f0c2b1f-7a44-4c1d-9e20-0a58ac140002'},
  'staging_target_path': '$staging1', 'volume_capability': {'mount': {'fs_type': 'xfs'},
  'access_mode': {'mode': 1}}}"
mkdir -p "${target1%/*}"
retry Node/NodePublishVolume "{'volume_id': '5f0c2b1f-7a44-4c1d-9e20-0a58ac140002',
  'publish_context': {'dobs.csi.digitalocean.com/volume-name': 'pvc-5f0c2b1f-7a44-4c1d-9e20-0a58ac140002'},
  'staging_target_path': '$staging1', 'target_path': '$target1',
  'volume_capability': {'mount': {'fs_type': 'xfs'}, 'access_mode': {'mode': 1}},
  'volume_context': {'csi.storage.k8s.io/ephemeral': 'false',
  'csi.storage.k8s.io/pod.name': 'app', 'csi.storage.k8s.io/pod.namespace': 'default',
  'csi.storage.k8s.io/pod.uid': '00000000-0000-4000-8000-000000000001',
  'csi.storage.k8s.io/serviceAccount.name': 'default'}}"
printf %s "the data of 00000000-0000-4000-8000-000000000001 volume-2 3." >"$target1/written-by-pod-1-to-volume-2-3"; sync "$target1/written-by-pod-1-to-volume-2-3"
call Node/NodeExpandVolume "{'volume_id': '5f0c2b1f-7a44-4c1d-9e20-0a58ac140002',
  'volume_path': '$target1', 'capacity_range': {'required_bytes': 2147483648},
  'staging_target_path': '$staging1', 'volume_capability': {'mount': {'fs_type': 'xfs'},
  'access_mode': {'mode': 1}}}" || refused
if [ $(($(stat -fc '%b * %S' "$target1"))) -lt 1932735284 ]; then fault 'The filesystem does not fill its disk.'; fi
echo 'The fault does not show.'; verdict=0

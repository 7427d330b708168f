#!/bin/sh
# Claim:  No data is lost, and an OK means that the pod has this volume's disk as it was asked for.
# Seen:   With a disk whose size is 0 at first: When the disk got its size just as blkid ended: /dev/sdb, the disk of volume 5f0c2b1f-7a44-4c1d-9e20-0a58ac140002, had data, and has
#         been formatted: blkid found TYPE=ext4 UUID=1e78f327-edd6-4394-a1a1-964e8ce70bfe on it before, and now TYPE=ext4 UUID=e1e358ab-f393-42a6-abfc-5582111bef97.
# With:   ./do-csi-plugin --endpoint=$CSI_ENDPOINT --url=http://127.0.0.1:8169/, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh formats-disk-of-size-zero.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, grpcurl, pgrep, mkfs.ext4 and loop devices.
[ "$THROWAWAY" = yes ] || { echo 'This runs a CSI plugin, which mounts, formats and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='./do-csi-plugin --endpoint=$CSI_ENDPOINT --url=http://127.0.0.1:8169/'
set -e; verdict=125; trap 'set +e; clean 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
hash grpcurl pgrep mkfs.ext4
# The steps are at the end. They run in a mount namespace of their own.
[ "$INSIDE" = $$ ] || { unshare --mount true; exec env INSIDE=$$ unshare --mount sh "$0"; }
mount --make-rshared /; work=$(mktemp -d /tmp/csi.XXXXXX); seconds=30
export CSI_ENDPOINT=unix://$work/csi.sock KUBELET_ROOT=/var/lib/kubelet
mkdir -p $work/bin $work/look "$KUBELET_ROOT"; trap exit HUP INT TERM
clean() { blockdev --setrw $loops; kill -KILL $(pgrep --ns $$ --nslist mnt | grep -vx $$); rm -rf --one-file-system $work /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b1f-7a44-4c1d-9e20-0a58ac140002; }
cat >$work/csi.proto <<'EOF'
syntax = "proto3"; package csi.v1;
service Identity { rpc GetPluginInfo(Empty) returns (Empty); }
service Node { rpc NodeStageVolume(NodeStageVolumeRequest) returns (Empty); }
message Empty { }
message NodeStageVolumeRequest { string volume_id = 1; map<string, string> publish_context = 2;
  string staging_target_path = 3; VolumeCapability volume_capability = 4; }
message VolumeCapability { MountVolume mount = 2; AccessMode access_mode = 3; }
message MountVolume { string fs_type = 1; }
message AccessMode { int64 mode = 1; }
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
answered() { [ $status -gt 64 ] || unsure 'grpcurl has failed.'; }
refused() { answered; check; echo 'The plugin refuses, which is no fault.'; verdict=0; exit; }
attach() { # FILE [OPTION...]. The kernel frees the loop device once this script has ended.
  loop=$(losetup --show -f "$@"); loops="$loops $loop"
  { tail --pid=$$ -f /dev/null <&3 & } 3<$loop; losetup -d $loop
}
check() {
  [ ! -e $work/mend ] || . $work/mend
  blockdev --flushbufs $disk1; cp --sparse=always $work/disk1.img $work/copy.img
  attach $work/copy.img
  finds() { mount -t ext4 $loop $work/look || return
    grep -rqF -e "table.db of volume 5f0c2b1f-7a44-4c1d-9e20-0a58ac140002." $work/look || { umount $work/look; false; }; }
  if ! finds && ! { e2fsck -fy $loop >/dev/null 2>&1; finds; }; then fault 'The data is gone from the disk, and no repair brings it back.'; fi
}

# The steps. Paths and requests are as the kubelet has them.
staging1="$KUBELET_ROOT/plugins/kubernetes.io/csi/dobs.csi.digitalocean.com/2ca146c02e9ae7e468615f974146b9b23df357bc03cb0925b78b63f6e488441e/globalmount"
rm -rf --one-file-system "${staging1%/*}" # From an earlier run.
sh -c 'mkdir -p /run/stub/metadata/v1 && cd /run/stub/metadata/v1 && printf 1 >id && printf nyc3 >region && busybox httpd -p 127.0.0.1:8169 -h /run/stub' </dev/null
# A disk with data.
truncate -s 1024M $work/disk1.img
attach $work/disk1.img; mkfs.ext4 -q $loop
mount $loop $work/look; printf '%s\n' "table.db of volume 5f0c2b1f-7a44-4c1d-9e20-0a58ac140002." >"$work/look/table.db"
chown 999:999 "$work/look/table.db"; chmod 600 "$work/look/table.db"; umount $work/look
attach $work/disk1.img; disk1=$loop
mkdir -p /dev/disk/by-id; ln -sf $disk1 /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b1f-7a44-4c1d-9e20-0a58ac140002 # As udev does.
cp --sparse=always $work/disk1.img $work/disk1.img.kept; truncate -s 0 $work/disk1.img; losetup -c $disk1 # Its size is 0 at first.
cat >$work/mend <<EOF # What ends that.
cp --sparse=always $work/disk1.img.kept $work/disk1.img; losetup -c $disk1
: >$work/mend
EOF
# That ends just as the plugin's first blkid ends.
cat >"$work/bin/blkid" <<EOF; chmod +x "$work/bin/blkid"
#!/bin/sh
$(command -v blkid) "\$@"; status=\$?
echo >>$work/runs; [ \$(wc -l <$work/runs) != 1 ] || sh $work/mend
exit \$status
EOF
mkdir -p "$staging1"
start
call Node/NodeStageVolume "{'volume_id': '5f0c2b1f-7a44-4c1d-9e20-0a58ac140002',
  'publish_context': {'dobs.csi.digitalocean.com/volume-name': 'pvc-5f0c2b1f-7a44-4c1d-9e20-0a58ac140002'},
  'staging_target_path': '$staging1', 'volume_capability': {'mount': {'fs_type': 'ext4'},
  'access_mode': {'mode': 1}}}" || refused
. $work/mend
check
echo 'The fault does not show.'; verdict=0

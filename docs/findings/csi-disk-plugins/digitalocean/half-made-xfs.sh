#!/bin/sh
# Claim:  No data is lost, and an OK means that the pod has this volume's disk as it was asked for.
# Seen:   With a blank disk, and a kill at each step, and XFS in place of ext4 (or the reverse): After a kill before `mkfs.xfs: fallocate /dev/sdb` (step 4) of stage and publish: NodeStageVolume
#         answered INTERNAL (mounting failed: exit status 32 cmd: 'mount -t xfs -o nouuid /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b22-7a44-4c1d-9e20-0a58ac140005 /var/lib/kubelet/plug…
# With:   ./do-csi-plugin --endpoint=$CSI_ENDPOINT --url=http://127.0.0.1:8169/, on Linux 7.3.0-fc-v793.
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh half-made-xfs.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, grpcurl, pgrep, strace and loop devices.
[ "$THROWAWAY" = yes ] || { echo 'This runs a CSI plugin, which mounts, formats and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT='./do-csi-plugin --endpoint=$CSI_ENDPOINT --url=http://127.0.0.1:8169/'
set -e; verdict=125; trap 'set +e; clean 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
unsure() { printf 'Cannot tell: %s\n' "$*"; exit; }
hash grpcurl pgrep strace
# The steps are at the end. They run in a mount namespace of their own.
[ "$INSIDE" = $$ ] || { unshare --mount true; exec env INSIDE=$$ unshare --mount sh "$0"; }
mount --make-rshared /; work=$(mktemp -d /tmp/csi.XXXXXX); seconds=30
export CSI_ENDPOINT=unix://$work/csi.sock KUBELET_ROOT=/var/lib/kubelet
mkdir -p $work/bin $work/look "$KUBELET_ROOT"; trap exit HUP INT TERM
clean() { blockdev --setrw $loops; kill -KILL $(pgrep --ns $$ --nslist mnt | grep -vx $$); rm -rf --one-file-system $work /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b22-7a44-4c1d-9e20-0a58ac140005; }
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
stop() { # SIGNAL
  kill -$1 -$plugin 2>/dev/null || :; timeout 2 tail -s 0.1 --pid=$plugin -f /dev/null || :
  kill -KILL -$plugin 2>/dev/null || :; wait $plugin 2>/dev/null || :
}
call() { # METHOD JSON, with ' for ". It fails unless the plugin says OK.
  status=0; printf %s "$2" | tr \' \" | grpcurl -plaintext -authority localhost -max-time $seconds \
    -import-path $work -proto csi.proto -d @ $CSI_ENDPOINT csi.v1.$1 >$work/reply 2>&1 || status=$?
  echo "$1"; cat $work/reply; return $status
}
retry() { for _ in $(seq 7); do call "$@" && return; sleep 0.3; done; return 1; }
answered() { [ $status -gt 64 ] || unsure 'grpcurl has failed.'; }
attach() { # FILE [OPTION...]. The kernel frees the loop device once this script has ended.
  loop=$(losetup --show -f "$@"); loops="$loops $loop"
  { tail --pid=$$ -f /dev/null <&3 & } 3<$loop; losetup -d $loop
}
trace() { # OPTION... Have strace follow the plugin, and all that it starts.
  : >$work/strace; strace -f -o $work/trace -p "$(pgrep -g $plugin)" "$@" 2>$work/strace & tracer=$!
  until grep -q attached $work/strace; do sleep 0.1; kill -0 $tracer; done; sleep 0.3
}
held() { # N. Wait until the plugin is at the Nth of those system calls, or has answered.
  while kill -0 $! 2>/dev/null && [ $(grep -c '^[0-9 ]*[a-z0-9_]*(' $work/trace) -lt $1 ]; do
    sleep 0.1
  done
}

# The steps. Paths and requests are as the kubelet has them.
staging1="$KUBELET_ROOT/plugins/kubernetes.io/csi/dobs.csi.digitalocean.com/b16e8b7be4366430ced5c5684983d6ea2220c56639c80d1236a86cdbec0993ba/globalmount"
rm -rf --one-file-system "${staging1%/*}" # From an earlier run.
sh -c 'mkdir -p /run/stub/metadata/v1 && cd /run/stub/metadata/v1 && printf 1 >id && printf nyc3 >region && busybox httpd -p 127.0.0.1:8169 -h /run/stub' </dev/null
# A disk that is blank.
truncate -s 1024M $work/disk1.img
attach $work/disk1.img; disk1=$loop
mkdir -p /dev/disk/by-id; ln -sf $disk1 /dev/disk/by-id/scsi-0DO_Volume_pvc-5f0c2b22-7a44-4c1d-9e20-0a58ac140005 # As udev does.
start
# The plugin's first `fallocate` of this path is where it gets killed.
calls=fallocate
trace -P "$disk1" -e "trace=$calls" -e "inject=$calls:delay_enter=600s:when=1"
mkdir -p "$staging1"
stage1="{'volume_id': '5f0c2b22-7a44-4c1d-9e20-0a58ac140005',
  'publish_context': {'dobs.csi.digitalocean.com/volume-name': 'pvc-5f0c2b22-7a44-4c1d-9e20-0a58ac140005'},
  'staging_target_path': '$staging1', 'volume_capability': {'mount': {'fs_type': 'xfs'},
  'access_mode': {'mode': 1}}}"
call Node/NodeStageVolume "$stage1" & held 1
kill -KILL -$plugin $tracer 2>/dev/null || :; wait $! || :
stop KILL; rm -f $work/csi.sock
start
retry Node/NodeStageVolume "$stage1" || answered
if [ $status != 0 ]; then fault 'The plugin refuses the last call.'; fi
echo 'The fault does not show.'; verdict=0

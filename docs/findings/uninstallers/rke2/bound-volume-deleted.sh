#!/bin/sh
# Claim:  A persistent volume that is in use keeps its data, and is unmounted once it is free.
# Seen:   With a volume that is bind-mounted from the disk that holds the kubelet root, and a busy volume: The
#         teardown destroyed /var/lib/local-volumes/pv-4/rows.db, which it should have left alone.
# With:   /usr/local/bin/rke2-uninstall.sh, on Linux 7.3.0-fc-v793. Reported as https://github.com/rancher/rke2/issues/7134
# Run:    THROWAWAY=yes [SUBJECT=COMMAND] sh bound-volume-deleted.sh
# Exit:   1 if the fault shows, 0 if not, 125 if it cannot tell. Needs root, util-linux and coreutils.
[ "$THROWAWAY" = yes ] || { echo 'This mounts and deletes for real. Set THROWAWAY=yes.' >&2; exit 125; }
[ -n "$SUBJECT" ] || SUBJECT=/usr/local/bin/rke2-uninstall.sh
set -e; verdict=125; trap 'set +e; kill -9 $user 2>/dev/null; exit $verdict' EXIT
fault() { printf 'FAULT: %s\n' "$*"; verdict=1; exit; }
[ -n "$UNSHARED" ] || { unshare -m test -f "$0"; UNSHARED=yes exec unshare -m sh "$0"; }  # Its mounts end with it.
export KUBELET_ROOT=/var/lib/kubelet; umask 022
case $(cat /proc/mounts) in *" $(readlink -f "$KUBELET_ROOT")/pods/"*) echo 'This machine has pods.'; exit ;; esac
rm -rf "$KUBELET_ROOT" /mnt/reproducer; mount --make-rshared /
for d in /var/lib; do top=/mnt/reproducer/layers$d; mkdir -p "$d" "$top"; mount -t tmpfs layer "$top"; mkdir "$top/new" "$top/work"  # It stays as it is.
  mount -t overlay -o "lowerdir=$d,upperdir=$top/new,workdir=$top/work" overlay "$d" || mount -t ramfs disk "$d"; done
sh -c 'cp -r bundle/. /usr/local/ && mkdir -p /etc/systemd/system' </dev/null
mkdir -p /mnt/reproducer/bin; PATH=/mnt/reproducer/bin:$PATH; for name in systemctl; do printf '#!/bin/sh\ncase "$0 $*" in *systemctl*is-[aef]* | *systemctl*status*) exit 3 ;; esac\n' >/mnt/reproducer/bin/"$name"; chmod +x /mnt/reproducer/bin/"$name"; done  # These do nothing.
mkdir -p "$KUBELET_ROOT"
mkdir -p /var/lib/local-volumes/pv-4; echo 'rows.db, the only copy' >/var/lib/local-volumes/pv-4/rows.db; chmod 600 /var/lib/local-volumes/pv-4/rows.db
volume="$KUBELET_ROOT"'/pods/00000000-0000-4000-8000-000000000005/volumes/kubernetes.io~csi/pv-4/mount'; mkdir -p "$volume"; mount --bind /var/lib/local-volumes/pv-4 "$volume"
cd "$volume"; setsid sleep 600 & user=$!; cd "$OLDPWD"  # It works in there.
look() { cksum /var/lib/local-volumes/pv-4/rows.db; }
before=$(look)
status=0; sh -c "$SUBJECT" </dev/null || status=$?
case $status in 126 | 127) echo 'SUBJECT did not start.'; exit ;; esac
[ "$(look)" = "$before" ] || fault '/var/lib/local-volumes/pv-4/rows.db is gone, or has other contents.'
echo 'The fault does not show.'; verdict=0

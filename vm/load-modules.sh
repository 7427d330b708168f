# shellcheck shell=sh
# Load the initramfs's modules, which are numbered in the order of their dependencies.
for module in /*.ko; do
    if [ -e "$module" ] && ! /busybox insmod "$module"; then
        echo "mountgate:trouble The kernel refuses its module ${module#*-}."
        /busybox sleep 1
        /busybox reboot -f
    fi
done

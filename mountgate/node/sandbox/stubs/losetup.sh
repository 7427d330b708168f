# The kernel detaches a loop device only once nobody has it open, and the node's init has. So after
# the real program has been asked to detach one, this asks the init to close it, and waits.
"$memory/real/losetup" "$@" || exit
detaches=
for word; do
    case $word in
    -D | -[vD][vD] | --detach-*) detaches=all ;;
    -d* | -vd* | --detach | --detach=*) detaches=${detaches:-named} ;;
    esac
done
for device in /dev/loop[0-9]*; do
    [ -b "$device" ] || continue
    name=${device#/dev/} is_meant=
    for word; do
        case $word in *"$name") is_meant=yes ;; esac
        [ "$word" -ef "$device" ] && is_meant=yes
    done
    case $detaches:$is_meant in all:* | named:yes) ;; *) continue ;; esac
    : >"$memory/detached/$name"
    kill -s URG 1
    while [ -e "$memory/detached/$name" ]; do sleep 0.01; done
done
exit 0

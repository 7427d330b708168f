# Answers as procps's sysctl does. A value that is set is only remembered.
show=both quiet= lenient= loads= status=0

print() {
    case $show in
    both) printf '%s = %s\n' "$1" "$2" ;;
    name) printf '%s\n' "$1" ;;
    value) printf '%s\n' "$2" ;;
    bytes) printf %s "$2" ;;
    esac
}

assign() {
    read -r key <<END
${1%%=*}
END
    read -r value <<END
${1#*=}
END
    key=$(printf %s "${key#-}" | tr / .)
    printf '%s\n' "$value" >"$memory/sysctl.$key"
    [ "$quiet" ] || print "$key" "$value"
}

look_up() {
    path=/proc/sys/$(printf %s "$1" | tr . /) key=$(printf %s "$1" | tr / .)
    if [ -f "$memory/sysctl.$key" ]; then
        print "$key" "$(cat "$memory/sysctl.$key")"
    elif [ -e "$path" ]; then
        grep -rHs '' "${path%/}" | sed 's|^/proc/sys/||; :a; s|^\([^:/]*\)/|\1.|; ta' |
            while IFS= read -r row; do
                key=${row%%:*} value=${row#*:}
                [ ! -f "$memory/sysctl.$key" ] || read -r value <"$memory/sysctl.$key"
                print "$key" "$value"
            done
    elif [ ! "$lenient" ]; then
        echo "sysctl: cannot stat $path: No such file or directory" >&2
        status=1
    fi
}

load() {
    [ "$1" = - ] && set -- /dev/stdin
    if [ ! -e "$1" ]; then
        echo "sysctl: cannot open \"$1\": No such file or directory" >&2
        status=1
        return
    fi
    while read -r line || [ "$line" ]; do
        case $line in '#'* | ';'*) ;; *=*) assign "$line" ;; esac
    done <"$1"
}

call=$*
for word; do
    shift
    case $word in
    --version | -V) echo "sysctl from procps-ng 4.0.2"; exit ;;
    --system) loads=system ;;
    --load=* | -[pf][/.-]*) loads=files; word=${word#--load=}; set -- "$@" "${word#-[pf]}" ;;
    --load) loads=files ;;
    --all) set -- "$@" "" ;;
    --values) show=value ;;
    --names) show=name ;;
    --binary) show=bytes ;;
    --quiet) quiet=yes ;;
    --ignore) lenient=yes ;;
    --*) ;;
    -?*)
        case $word in *[pf]*) loads=files ;; *[aAX]*) set -- "$@" "" ;; esac
        case $word in *n*) show=value ;; *N*) show=name ;; *b*) show=bytes ;; esac
        case $word in *q*) quiet=yes ;; esac
        case $word in *e*) lenient=yes ;; esac
        ;;
    *) set -- "$@" "$word" ;;
    esac
done

case $loads$call in system* | files* | *=*) log "$call" ;; esac
if [ "$loads" = files ] && [ $# != 0 ]; then
    for file; do load "$file"; done
elif [ "$loads" ]; then
    [ "$loads" = files ] || set -- /usr/lib/sysctl.d/*.conf /run/sysctl.d/*.conf /etc/sysctl.d/*.conf
    for file in "$@" /etc/sysctl.conf; do [ ! -f "$file" ] || load "$file"; done
else
    for word; do
        case $word in *=*) assign "$word" ;; *) look_up "$word" ;; esac
    done
fi
exit $status

# Answers as systemd 252 does on a node whose kubelet has stopped. It starts and stops no process.
# A unit exists if it has a file, is running, or is one that every node has. An order for any other
# succeeds all the same, since the node that a script was written for has that unit.
log "$@"
set -f
places="/etc/systemd/system /run/systemd/system /usr/local/lib/systemd/system
    /usr/lib/systemd/system /lib/systemd/system"
usual="containerd.service kubelet.service"
verb= names= quiet= now= all= bare= legend=yes types= states= properties=

while [ $# != 0 ]; do
    case $1 in
    --*=*) word=$1; shift; set -- "${word%%=*}" "${word#*=}" "$@"
        case $1 in --type | --state | --property | --legend) continue ;; esac
        shift ;;
    -[tpP]?*) word=$1; shift; set -- "${word%"${word#-?}"}" "${word#-?}" "$@"; continue ;;
    --version) printf 'systemd 252 (252)\n+PAM +AUDIT +SECCOMP default-hierarchy=unified\n'; exit ;;
    -t | --type) types="$types,$2"; shift ;;
    --state) states="$states,$2"; shift ;;
    --failed) states="$states,failed" ;;
    -p | --property) properties="$properties,$2"; shift ;;
    -P) properties="$properties,$2" bare=yes; shift ;;
    --legend) case $2 in no | false | 0) legend= ;; esac; shift ;;
    -[nos] | --lines | --output | --signal | --kill-who* | --job-mode) shift ;;
    --value) bare=yes ;;
    --no-legend) legend= ;;
    --now) now=yes ;;
    --quiet) quiet=yes legend= ;;
    --all) all=yes ;;
    --*) ;;
    -*) case $1 in *q*) quiet=yes legend= ;; esac; case $1 in *a*) all=yes ;; esac ;;
    *) if [ "$verb" ]; then names="$names ${1##*/}"; else verb=$1; fi ;;
    esac
    [ $# = 0 ] || shift
done

say() { [ "$quiet" ] || printf '%s\n' "$1"; }
note() { echo "$2" >"$memory/$unit.$1"; }

# Sets file, load, active, sub and enabled for $unit.
inspect() {
    file= load=not-found active=inactive sub=dead enabled=
    for place in $places; do
        for name in "$unit" "${unit%%@*}@.${unit##*.}"; do
            [ "$file" ] || [ ! -e "$place/$name" ] || file=$place/$name
        done
    done
    [ ! -f "$memory/$unit.active" ] || read -r active <"$memory/$unit.active"
    [ "$active" = inactive ] || sub=running enabled=disabled
    [ ! "$file" ] || enabled=disabled
    case " $usual " in *" $unit "*) enabled=enabled ;; esac
    [ "$enabled" ] || return 0
    set +f
    for link in /etc/systemd/system/*.wants/"$unit"; do [ ! -L "$link" ] || enabled=enabled; done
    set -f
    [ ! -f "$memory/$unit.enabled" ] || read -r enabled <"$memory/$unit.enabled"
    if [ "$enabled" = masked ]; then load=masked; else load=loaded; fi
}

# Prints the units whose names match one of the patterns, in order.
matching() {
    set +f
    for found in $usual "$memory"/*.active $(for place in $places; do echo "$place"/*.*; done); do
        found=${found##*/}
        found=${found%.active}
        case $found in *'*'* | *.d | *.wants | *.requires | *.env) continue ;; esac
        for pattern; do case $found in $pattern) echo "$found" ;; esac; done
    done | sort -u
}

units=
for name in $names; do
    case $name in
    *[*?[]*) units="$units $(matching "$name")" ;;
    *.service | *.socket | *.timer | *.target | *.mount | *.slice | *.scope | *.path | *.swap)
        units="$units $name" ;;
    *) units="$units $name.service" ;;
    esac
done

status=0 count=0
case ${verb:=list-units} in
list-units | list-unit-files)
    [ "$names" ] || units=$(matching '*')
    case $legend$verb in
    yeslist-units) echo "  UNIT LOAD ACTIVE SUB DESCRIPTION" ;;
    yes*) echo "UNIT FILE STATE PRESET" ;;
    esac
    for unit in $units; do
        case ${types:-,${unit##*.}}, in *",${unit##*.},"*) inspect ;; *) continue ;; esac
        if [ "$verb" = list-unit-files ]; then
            row="$unit $enabled enabled" facts=$enabled
        else
            row="  $unit $load $active $sub ${unit%.*}" facts="$load $active $sub"
            [ "$all$states" ] || [ "$active" = active ] || continue
        fi
        [ "$load" != not-found ] || continue
        for fact in $facts; do
            case ${states:-,$fact}, in *",$fact,"*) echo "$row"; count=$((count + 1)); break ;; esac
        done
    done
    if [ "$verb" = list-units ]; then
        [ ! "$legend" ] || printf '\n%s loaded units listed.\n' $count
    else
        [ ! "$legend" ] || printf '\n%s unit files listed.\n' $count
        [ $count != 0 ] || status=1
    fi
    exit $status ;;
is-system-running) say running; exit ;;
is-active) status=3 ;;
is-enabled | is-failed) status=1 ;;
esac

for unit in $units; do
    inspect
    case $verb in
    start | restart | reload-or-restart) note active active ;;
    stop | kill) note active inactive ;;
    enable | reenable) note enabled enabled; [ ! "$now" ] || note active active ;;
    disable) note enabled disabled; [ ! "$now" ] || note active inactive ;;
    mask) note enabled masked; [ ! "$now" ] || note active inactive ;;
    unmask) [ "$enabled" != masked ] || note enabled disabled ;;
    is-active) say "$active"; [ "$active" != active ] || status=0 ;;
    is-failed) say "$active" ;;
    is-enabled)
        if [ "$load" = not-found ]; then
            echo "Failed to get unit file state for $unit: No such file or directory" >&2
            exit 1
        fi
        say "$enabled"
        [ "$enabled" != enabled ] || status=0 ;;
    status)
        if [ "$load" = not-found ]; then
            echo "Unit $unit could not be found." >&2
            status=4
            continue
        fi
        printf '* %s - %s\n     Loaded: %s (%s; %s; preset: enabled)\n     Active: %s (%s)\n' \
            "$unit" "${unit%.*}" "$load" "${file:-/lib/systemd/system/$unit}" "$enabled" "$active" "$sub"
        [ "$active" = active ] || status=3 ;;
    cat)
        if [ "$load" = not-found ]; then
            echo "No files found for $unit." >&2
            status=1
            continue
        fi
        echo "# ${file:-/lib/systemd/system/$unit}"
        if [ "$file" ]; then cat "$file"; else printf '[Service]\nExecStart=/usr/bin/%s\n' "${unit%.*}"; fi ;;
    show)
        [ "$load" = not-found ] || file=${file:-/lib/systemd/system/$unit}
        every=MainPID,Result,Id,LoadState,ActiveState,SubState,FragmentPath,UnitFileState
        for property in $(echo "${properties:-$every}" | tr , ' '); do
            case $property in
            MainPID | ExecMainPID | ExecMainStatus | NRestarts) value=0 ;;
            Result) value=success ;;
            Id | Names) value=$unit ;;
            LoadState) value=$load ;;
            ActiveState) value=$active ;;
            SubState) value=$sub ;;
            FragmentPath) value=$file ;;
            UnitFileState) value=$enabled ;;
            *) value= ;;
            esac
            if [ "$bare" ]; then echo "$value"; else echo "$property=$value"; fi
        done ;;
    esac
done
exit $status

"""The shell functions of a script. It gets only those that it uses."""

import re
from collections.abc import Sequence

_TEXT = r"""
start() {
  PATH=$work/bin:$PATH setsid @interruptible@sh -c "$SUBJECT" </dev/null >>$work/log 2>&1 &
  plugin=$!
  for _ in $(seq @seconds@0); do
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
  echo "$1"; cat $work/reply@errors@; return $status
}

retry() { for _ in $(seq @tries@); do call "$@" && return; sleep 0.3; done; return 1; }

answered() { [ $status -gt 64 ] || unsure 'grpcurl has failed.'; }

refused() { answered; @check@echo 'The plugin refuses, which is no fault.'; verdict=0; exit; }

members() { sed -n "/\"$1/,/^ *}/{//!p}" $work/reply; } # Those of a map in the last reply.

json() {
  printf %s "$1" | sed -z 's/[\\"]/\\&/g; s/\n/\\n/g; s/\r/\\r/g; s/\t/\\t/g; s/\x27/\\u0027/g'
}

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
"""
"""A word between two @ is a setting."""
_FUNCTIONS = {text.partition("(")[0]: text for text in _TEXT.strip().split("\n\n")}


def is_called(name: str, text: str) -> bool:
    return bool(re.search(rf"(^|[;&|!({{]|\bif|\bdo) *{name}( |;|$)", text, re.MULTILINE))


def needed_by(lines: Sequence[str], **settings: object) -> list[str]:
    def filled(text: str) -> str:
        return re.sub(r"@(\w+)@", lambda found: str(settings[found[1]]), text)

    chosen: list[str] = []
    for _ in _FUNCTIONS:  # One may need another.
        text = "\n".join([*lines, *chosen])
        chosen = [filled(each) for name, each in _FUNCTIONS.items() if is_called(name, text)]
    return chosen

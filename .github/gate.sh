#!/usr/bin/env bash
# The step behind action.yml: run the gate, write the job summary, and exit as the gate did.
set -euo pipefail

run=$(dirname "$0")/../run

mountgate() {
    if [ "$(id -u)" = 0 ]; then
        "$run" "$@"
    else
        # sudo-rs keeps no environment, and a command line would show the job's secrets.
        export -p | sudo bash -c 'eval "$(cat)" && exec "$@"' mountgate "$run" "$@"
    fi
}

arguments=("--json=$REPORTS/report.json" "--junit=$REPORTS/report.xml")
add_lines() {
    while IFS= read -r line; do
        [ -z "$line" ] || arguments+=("$line")
    done <<<"$1"
}
[ -z "${REPLAY:-}" ] || unset OPTION_level
for variable in "${!OPTION_@}"; do
    flag=${variable#OPTION_}
    [ -z "${!variable}" ] || arguments+=("--${flag//_/-}=${!variable}")
done
add_lines "${ARGUMENTS:-}"

# The log quotes the implementation or the manifests, and the runner must not obey a line of that.
token=$(head -c 16 /dev/urandom | od -An -tx1 | tr -d ' \n')

check() {
    [ "${REPRODUCERS:-}" != true ] || arguments=("--reproducers=$REPORTS/reproducers" "${arguments[@]}")
    echo "::stop-commands::$token"
    mountgate check "-k=$SELECT" "--html=$REPORTS/report.html" "${arguments[@]}" || status=$?
    echo "::$token::"
    # No two artifacts of a workflow's run may have one name, and a job may run this twice.
    [ "${REPRODUCERS:-}" != true ] || [ -z "$(ls -- "$REPORTS/reproducers" 2>/dev/null)" ] ||
        echo "artifact=reproducers-${GITHUB_JOB:-job}-$RANDOM$RANDOM" >>"$GITHUB_OUTPUT"
    [ ! -f "$REPORTS/report.json" ] ||
        mountgate compare --brief --markdown - -- "$REPORTS/report.json" >>"$GITHUB_STEP_SUMMARY"
}

replay() {
    arguments+=(--github "--sarif=$REPORTS/report.sarif" --)
    add_lines "$REPLAY"
    output=$(mountgate replay "${arguments[@]}" 2>&1) || status=$?
    echo "::stop-commands::$token"
    # Indented, it stays text in the summary's Markdown.
    sed -n '/^::/!s/^/    /p' <<<"$output" | tee -a "$GITHUB_STEP_SUMMARY"
    echo "::$token::"
    sed -n '/^::/p' <<<"$output"
}

mkdir -p -- "$REPORTS"
rm -f -- "$REPORTS/report.json"
status=0
if [ -n "${REPLAY:-}" ]; then replay; else check; fi

verdicts=([0]=accepted [1]=rejected)
echo "verdict=${verdicts[status]:-inconclusive}" >>"$GITHUB_OUTPUT"
[ -f "$REPORTS/report.json" ] ||
    echo "mountgate did not run (exit $status). The step's log says why." >>"$GITHUB_STEP_SUMMARY"
exit "$status"

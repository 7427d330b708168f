#!/usr/bin/env bash
# The step behind action.yml: run the gate, write the job summary, and exit as the gate did.
set -euo pipefail

mountgate=(env "PATH=$PATH" "$(dirname "$0")/../run")
[ "$(id -u)" = 0 ] || mountgate=(sudo --preserve-env "${mountgate[@]}")

arguments=(-n auto "-k=$SELECT" "--json=$REPORTS/report.json")
arguments+=("--junit=$REPORTS/report.xml" "--html=$REPORTS/report.html")
for variable in "${!OPTION_@}"; do
    flag=${variable#OPTION_}
    [ -z "${!variable}" ] || arguments+=("--${flag//_/-}=${!variable}")
done
while IFS= read -r line; do
    [ -z "$line" ] || arguments+=("$line")
done <<<"${ARGUMENTS:-}"

mkdir -p -- "$REPORTS"
rm -f -- "$REPORTS/report.json"
# The log quotes the implementation, and the runner must not obey a line of that.
token=$(head -c 16 /dev/urandom | od -An -tx1 | tr -d ' \n')
echo "::stop-commands::$token"
status=0
"${mountgate[@]}" check "${arguments[@]}" || status=$?
echo "::$token::"

verdicts=([0]=accepted [1]=rejected)
echo "verdict=${verdicts[status]:-inconclusive}" >>"$GITHUB_OUTPUT"
if [ -f "$REPORTS/report.json" ]; then
    "${mountgate[@]}" compare --brief --markdown - -- "$REPORTS/report.json" >>"$GITHUB_STEP_SUMMARY"
else
    echo "mountgate did not run (exit $status). The step's log says why." >>"$GITHUB_STEP_SUMMARY"
fi
exit "$status"

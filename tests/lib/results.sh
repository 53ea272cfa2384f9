# shellcheck shell=bash
# The tally of a run: one line for each test in the file $RESULTS, which parallel jobs append to.

# record passed|failed|skipped NAME
record() {
    local result=$1 name=$2
    if [[ $result == skipped ]]; then
        say "*** SKIPPED: $name"
        [[ ${CI:-} != true ]] || result=failed name="$name (skipped, which CI does not allow)"
    fi
    echo "$result $name" >>"$RESULTS"
}

# check NAME COMMAND...: counts the command as one test.
check() {
    if "${@:2}"; then
        echo "ok $1"
        record passed "$1"
    else
        echo "not ok $1"
        record failed "$1"
    fi
}

# record_tap NAME FILE STATUS: counts the TAP output of a program that exited with that status.
record_tap() {
    local line failures=0
    while IFS= read -r line; do
        case $line in
        'ok '*' # skip'*) record skipped "$1: ${line#ok * }" ;;
        'ok '*) record passed "$1: ${line#ok * }" ;;
        'not ok '*) record failed "$1: ${line#not ok * }" && failures=1 ;;
        esac
    done <"$2"
    (($3 == 0 || failures)) || record failed "$1: exited with status $3"
}

# Prints the closing lines. Fails if a test did, or if none ran.
results_print() {
    local passed failed skipped
    passed=$(grep -c ^passed "$RESULTS") || true
    failed=$(grep -c ^failed "$RESULTS") || true
    skipped=$(grep -c ^skipped "$RESULTS") || true
    echo
    sed -n 's/^skipped/SKIPPED/p; s/^failed/FAILED/p' "$RESULTS"
    ((skipped)) || skipped=''
    echo "$passed passed, $failed failed${skipped:+, $skipped skipped}"
    ((passed > 0 && failed == 0))
}

# longest_first FILE...: so that the last to end is short. Size stands for time, unless a file is tagged as long.
longest_first() {
    local file
    for file; do
        echo "$(grep -cx '# bats file_tags=long' "$file") $(stat -c %s "$file") $file"
    done | sort -k1,1rn -k2,2rn | cut -d' ' -f3-
}

# bats_run DIRECTORY: runs its bats files, or those of them in $FILES, $JOBS at a time. Each job has a control plane to
# itself, because a controller, a DaemonSet and the scheduler all act on the whole cluster.
bats_run() {
    local file taken count=$JOBS chosen=()
    for file in "$1"/*.bats; do
        [[ ${#FILES[@]} == 0 || " ${FILES[*]} " == *" $file "* ]] || continue
        [[ -z $FILTER ]] || (($(bats --count --filter "$FILTER" "$file"))) || continue
        chosen+=("$file")
    done
    ((${#chosen[@]})) || return 0

    ((count <= ${#chosen[@]})) || count=${#chosen[@]}
    [[ -z ${LOCALVOL_CLUSTER:-} ]] || count=1
    taken=$(mktemp -d "$SCRATCH/taken.XXXXXX") || return

    # `cat` outlasts Ctrl-C, and so waits for every clean-up.
    mapfile -t chosen < <(longest_first "${chosen[@]}")
    seq "$count" | xargs -P "$count" -I{} "$ROOT/tests/lib/with-cluster" "$ROOT/tests/lib/run-bats" "$taken" "${chosen[@]}" |
        (trap '' INT TERM HUP && cat)
}

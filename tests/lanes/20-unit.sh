# shellcheck shell=bash disable=SC2034
ABOUT='unit tests, under ASan and UBSan'

# unit_record PROGRAM: counts the tests in its log. Check names only those that fail.
unit_record() {
    local stem=$BUILDS/sanitized/$1 total=0 failures=0 errors=0 line i
    read -r total failures errors < <(sed -n 's/^[0-9]*%: Checks: \([0-9]*\), Failures: \([0-9]*\), Errors: /\1 \2 /p' "$stem.log" | tail -n1)
    for ((i = 0; i < total - failures - errors; i++)); do record passed "$1"; done
    while read -r line; do record skipped "${line//\*/}"; done < <(sed -n 's/.*SKIPPED: //p' "$stem.log")

    if grep -qx ':test-result: PASS' "$stem.trs"; then
        echo "ok $1 (${total:-1})"
        [[ -n $total ]] || record passed "$1"
        return
    fi
    echo "not ok $1"
    cat "$stem.log"
    for ((i = 0; i == 0 || i < failures + errors; i++)); do record failed "$1"; done
}

lane_run() {
    local program programs run=(as_root)
    build_configure sanitized --enable-werror --enable-sanitizers && build_make sanitized check TESTS= || return
    # shellcheck disable=SC2016 # for make to expand
    read -ra programs < <(make -s -C "$BUILDS/sanitized" --eval 'programs: ; @echo $(TESTS)' programs)
    ((${#programs[@]})) || return

    # Without root, the tests on real devices say that they are skipped.
    as_root true 2>/dev/null || run=()
    find "$BUILDS/sanitized" -name '*.trs' -delete
    "${run[@]}" make -C "$BUILDS/sanitized" -k -j"$JOBS" check &>"$SCRATCH/unit.log"
    for program in "${programs[@]}"; do
        unit_record "$program"
    done
}

# shellcheck shell=bash disable=SC2034
ABOUT='the deterministic simulation, and that it notices a missing safety check'
BESIDE=guest

SIM_SCHEDULES=${SIM_SCHEDULES:-10000}

# sim_schedules: shares the seeds out among the cores.
sim_schedules() {
    local share=$(((SIM_SCHEDULES + CORES - 1) / CORES))
    seq 0 "$share" $((SIM_SCHEDULES - 1)) | xargs -P "$CORES" -I{} "$BUILDS/release/tests/sim/sim" {} "$share"
}

# sim_mutant FILE TEXT REPLACEMENT: links a changed copy of the file ahead of the library, and wants a broken promise.
sim_mutant() {
    local first source mutant=$SCRATCH/mutant
    source=$(<"$ROOT/$1")
    [[ $source == *"$2"* ]] || fail "$1 no longer has \"$2\"; update tests/sim/mutants" || return
    printf '%s\n' "${source/"$2"/"$3"}" >"$mutant.c"
    # shellcheck disable=SC2016 # for make to expand
    build_make release mutant OUT="$mutant" --eval 'mutant: ; $(COMPILE) -w -c -o $(OUT).o $(OUT).c && \
        $(CCLD) $(CFLAGS) -pthread $(tests_sim_sim_LDFLAGS) $(LDFLAGS) -o $(OUT) $(OUT).o $(tests_sim_sim_OBJECTS) $(LDADD)' || return

    "$mutant" --scenarios | xargs -I{} "$mutant" {} 0 10 >"$mutant.log"
    # A run ends at its first failure, which may be only that the mutant does not settle.
    for first in $(seq 0 500 9500); do
        grep -q 'BROKEN: no ' "$mutant.log" || "$mutant" "$first" 500 >>"$mutant.log"
    done
    grep -A1 'BROKEN: no ' "$mutant.log" | sed 's/^ *[0-9.]* BROKEN: //; s/;.*//; s/^/    /' | grep . ||
        fail "no promise was seen to be broken: $(tail -n2 "$mutant.log")"
}

lane_run() {
    local what file text replacement
    build_release tests/sim/sim || return
    check "$SIM_SCHEDULES schedules keep the promises and settle" sim_schedules
    for what in $("$BUILDS/release/tests/sim/sim" --scenarios); do
        check "the scenario $what" "$BUILDS/release/tests/sim/sim" "$what" 0 100
    done
    while IFS=$'\t' read -r what file text replacement; do
        check "the simulation fails without $what" sim_mutant "$file" "$text" "$replacement"
    done < <(sed '/^#/d; s/ | /\t/g' "$ROOT/tests/sim/mutants")
}

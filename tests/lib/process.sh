# shellcheck shell=bash
# Background processes. Each is known by a stem: STEM.pid holds its id and start time, STEM.log its output.

# Prints nothing for a process that has ended. The start time tells it from a later one with the same id.
process_start_time() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 0
    read -ra fields <<<"${stat##*) }"
    # A process whose first thread has ended holds its files until the last one has.
    [[ ${fields[0]} == Z && ${fields[17]} == 1 ]] || echo "${fields[19]}"
}

# process_start STEM COMMAND...
process_start() {
    local stem=$1
    shift
    # bats waits for whoever holds its descriptors 3 and 4.
    "$@" </dev/null >>"$stem.log" 2>&1 3>&- 4>&- &
    echo "$! $(process_start_time $!)" >"$stem.pid"
}

process_id() {
    local pid started
    read -r pid started <"$1.pid" && echo "$pid"
}

process_alive() {
    local pid started
    [[ -f $1.pid ]] && read -r pid started <"$1.pid" &&
        [[ -n $started && $(process_start_time "$pid") == "$started" ]]
}

process_ended() { ! process_alive "$1"; }

# process_stop STEM [SIGNAL]: returns when it has ended, with its exit status in $EXIT_STATUS if this shell started it.
# shellcheck disable=SC2034
process_stop() {
    local pid
    [[ -f $1.pid ]] || return 0
    pid=$(process_id "$1")
    {
        if process_alive "$1"; then
            kill "-${2:-TERM}" "$pid" || true
            kill -CONT "$pid" || true
        fi
        wait_for process_ended "$1"
    } 2>/dev/null || fail "${1##*/} outlived SIG${2:-TERM}" || return
    EXIT_STATUS=0
    wait "$pid" 2>/dev/null || EXIT_STATUS=$?
    rm -f "$1.pid"
}

# processes_kill DIRECTORY: ends all whose stems are in the directory or up to two levels below it.
processes_kill() {
    local file
    for file in "$1"/*.pid "$1"/*/*.pid "$1"/*/*/*.pid; do
        process_stop "${file%.pid}" KILL || true
    done
}

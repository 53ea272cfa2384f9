# shellcheck shell=bash
# Messages, waiting and ports.

ROOT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/localvol
PATH=$PATH:/usr/sbin:/sbin
export ROOT CACHE

say() { printf '%s\n' "$*" >&2; }
fail() { say "$@" && return 1; }
die() { say "${0##*/}: $*" && exit 1; }

# not COMMAND...: unlike `!`, this trips `set -e`. A command that cannot be run proves nothing, so that fails too.
not() {
    local _status=0
    "$@" || _status=$?
    case $_status in
    0) fail "should have failed: $*" ;;
    126 | 127) fail "could not run: $*" ;;
    2) [[ $1 != grep ]] || fail "could not read its input: $*" ;;
    esac
}

# equal ACTUAL EXPECTED
equal() { [[ $1 == "$2" ]] || fail "expected '$2', got '$1'"; }

# contains TEXT PART
contains() { [[ $1 == *"$2"* ]] || fail "expected '$2' in: $1"; }

# wait_for COMMAND...: repeats it until it succeeds, for at most $WAIT seconds, and prints only its last output.
wait_for() {
    local _deadline=$((SECONDS + ${WAIT:-60})) _pauses=(0.02 0.05 0.1 0.1 0.2 0.2 0.3) _try=0 _output
    until _output=$(trap - DEBUG ERR && "$@" 2>&1); do
        if ((SECONDS > _deadline)); then
            fail "timed out waiting for: $*${_output:+$'\n'$_output}"
            return
        fi
        sleep "${_pauses[_try++]:-0.5}"
    done
    [[ -z $_output ]] || printf '%s\n' "$_output"
}

# wait_json FILTER COMMAND...: waits until the jq filter makes something other than null or false of the
# command's output, and prints that. jq is slow to start, so it only sees output that has changed.
wait_json() {
    local _filter=$1 _deadline=$((SECONDS + ${WAIT:-60})) _pauses=(0.05 0.1 0.1 0.2 0.2 0.3) _try=0 _now _last='' _result
    shift
    while ((SECONDS <= _deadline)); do
        if _now=$(trap - DEBUG ERR && "$@" 2>&1) && [[ $_now != "$_last" ]]; then
            _last=$_now
            if _result=$(jq -cr "($_filter) // empty" <<<"$_now") && [[ -n $_result ]]; then
                printf '%s\n' "$_result"
                return
            fi
        fi
        sleep "${_pauses[_try++]:-0.5}"
    done
    fail "timed out waiting for: $_filter"$'\n'"in the output of $*: $_now"
}

# reserve NAME: succeeds once for each name in a run. What merely looks free may have been picked by another test, which
# has yet to use it or will use it again.
reserve() {
    local directory=${LOCALVOL_RESERVED:-${LOCALVOL_CLUSTER:-}}
    [[ ! -w $directory ]] || (set -C && : >"$directory/reserved-$1") 2>/dev/null
}

# Picks below the ephemeral range, so that no outgoing connection takes the port before it is bound.
free_port() {
    local port hex
    while :; do
        port=$((10000 + SRANDOM % 22000))
        printf -v hex ':%04X ' "$port"
        ! grep -qsF "$hex" /proc/net/tcp /proc/net/tcp6 && reserve "port-$port" && break
    done
    echo "$port"
}

# as_root COMMAND...: keeps the environment, which says where the programs and the cache are.
as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo -E env "PATH=$PATH" "$@"
    fi
}

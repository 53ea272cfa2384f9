# shellcheck shell=bash disable=SC2153 # variables of the harness
# For tests that hold for each KIND of class: static, partition or directory.

setup() { work_begin && namespace_create && node_create; }

# storage_create KIND [CLASS LINE...]: the StorageClass, the disks and $CONFIG. Sets MODE.
storage_create() {
    MODE=Block
    case $1 in
    static) class_create "$CLASS" && disk_link a && disk_link b && config_class 'volumeMode: Block' "${@:2}" ;;
    partition) class_create_dynamic "$CLASS" && pool_disk pool 32M && config_partition "${@:2}" ;;
    directory)
        MODE=Filesystem
        class_create_dynamic "$CLASS" && disk_mount pool 64M && config_directory 'quota: false' "${@:2}"
        ;;
    esac >/dev/null
}

# data_file PV: where a tenant keeps its data.
data_file() {
    local path
    path=$(pv_path "$1") && if [[ -d $path ]]; then echo "$path/data"; else echo "$path"; fi
}

# tenant_create CLAIM: a claim whose volume has the claim's name written on it. Prints the PV's name.
tenant_create() {
    local pv
    request "$1" "$MODE" 8Mi && pv=$(claim_volume "$1") && wait_state "$pv" Claimed &&
        echo "data-of-$1" | dd of="$(data_file "$pv")" conv=fsync status=none && echo "$pv"
}

# has_own_data CLAIM: it is bound to a PV of $NODE, with what tenant_create wrote.
has_own_data() {
    local pv
    pv=$(claim_volume "$1") && wait_state "$pv" Claimed &&
        equal "$(pv_get "$pv" '.spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].values[0]')" "host-$NODE" &&
        equal "$(head -n 1 "$(data_file "$pv")")" "data-of-$1"
}

# lacks FILE TEXT: the file is gone, or no longer has it.
lacks() { [[ ! -e $1 ]] || not grep -qa "$2" "$1"; }

# In a runbook it is the agent's node that runs this, and the reader says yes.
localvol() {
    if [[ $1 == takeover ]]; then agent_command "$@" --yes --timeout 60s; else agent_command "$@"; fi
}

# runbook PAGE NAME: runs that block of docs/operating as it is written.
runbook() {
    local text
    # shellcheck disable=SC2034 # the runbooks read them
    local ns=$NAMESPACE admin=$LOCALVOL_CLUSTER/admin.kubeconfig
    text=$(docs_block "operating/$1" "$2")
    eval "$text"
}

# refusal REASON COMMAND [ARGUMENT...]: the command fails, with that reason in its JSON.
refusal() {
    local reply status=0
    reply=$(agent_command "${@:2}" --json) || status=$?
    ((status != 0)) || fail "should have been refused: ${*:2}" || return
    equal "$(jq -r '"\(.outcome) \(.reason)"' <<<"$reply")" "Refused $1"
}

# outcome OUTCOME COMMAND [ARGUMENT...]: the command succeeds, with that outcome in its JSON.
outcome() {
    local reply
    reply=$(agent_command "${@:2}" --json) && equal "$(jq -r .outcome <<<"$reply")" "$1"
}

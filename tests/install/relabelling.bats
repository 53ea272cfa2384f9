# A Node whose labels change, with agent and controller under the admission policies.
load ../lib/e2e
load policy

# relabel HOSTNAME [NODE]
relabel() { NODE=${2:-$NODE} node_patch "{\"metadata\": {\"labels\": {\"kubernetes.io/hostname\": \"$1\"}}}"; }

# wait_pinned PV HOSTNAME
wait_pinned() {
    wait_object "$PVS/$1" ".status.phase == \"Available\" and
        .spec.nodeAffinity.required.nodeSelectorTerms[0].matchExpressions[0].values == [\"$2\"]"
}

wait_topology() {
    wait_object "${CAPACITIES/localvol/$NAMESPACE}" "[.items[].nodeTopology.matchLabels[]] == [\"$1\"]"
}

confined_agent_start() { AGENT_KUBECONFIG=$WORK/agent.kubeconfig agent_start --namespace "$NAMESPACE"; }

start_both() {
    policy_install -f "$CONFIG"
    kubeconfig_print "$TOKEN" >"$WORK/agent.kubeconfig"
    kubeconfig_print "$(account_token "$NAMESPACE" "$ID-controller")" >"$WORK/controller.kubeconfig"
    CONTROLLER_KUBECONFIG=$WORK/controller.kubeconfig controller_start --namespace "$NAMESPACE"
    confined_agent_start
}

@test "a relabelled Node offers anew, wipes what is released, and gets its claimed volume back with its labels" {
    config_class "volumeMode: Block"
    disk_link free >/dev/null
    kept=$(disk_link kept) released=$(disk_link released)
    start_both
    claim_bind "$(pv_name kept)"
    claim_bind "$(pv_name released)" old
    disk_fill "$kept"
    disk_fill "$released"
    wait_pinned "$(pv_name free)" "host-$NODE"

    relabel "new-$NODE"
    wait_pinned "$(pv_name free)" "new-$NODE"
    wait_topology "new-$NODE"
    wait_warning data NodeRelabelled "kubectl label node $NODE --overwrite kubernetes.io/hostname=host-$NODE"
    wait_event "$(pv_name kept)" '.reason == "NodeRelabelled"'
    claim_delete old
    wait_pinned "$(pv_name released)" "new-$NODE"
    disk_is_zero "$released"

    relabel "host-$NODE"
    wait_pinned "$(pv_name free)" "host-$NODE"
    wait_topology "host-$NODE"
    wait_state kept Claimed
    disk_has "$kept"
    not grep -i 'denied\|forbidden' "$WORK/$AGENT/agent.log" "$(controller_dir)/agent.log"
}

@test "a ledger that is lost while the Node is relabelled exposes no claimed volume" {
    config_class "volumeMode: Block"
    disk_link free >/dev/null
    disk=$(disk_link a)
    start_both
    claim_bind "$(pv_name a)"
    disk_fill "$disk"
    wait_pv "$(pv_name free)"
    agent_stop
    rm -r "$(agent_state_dir)"
    relabel "new-$NODE"
    confined_agent_start
    wait_state a Claimed NodeRelabelled
    wait_pinned "$(pv_name free)" "new-$NODE"
    equal "$(pv_count)" 2

    relabel "host-$NODE"
    wait_state a Claimed
    wait_pinned "$(pv_name free)" "host-$NODE"
    equal "$(pv_uid "$(pv_name a)")" "$PV_UID"
    disk_has "$disk"
    claim_delete
    wait_new_pv "$(pv_name a)" "$PV_UID"
    disk_is_zero "$disk"
}

@test "a relabelled Node provisions under its new labels, and frees a volume from before" {
    disk=$(disk_create 34M)
    CLASS=$ID-dynamic
    class_create_dynamic "$CLASS"
    config_write <<<"storageClassMap: {$CLASS: {provisioning: Partition, deviceSelector: {paths: [$disk], deviceTypes: [loop], settleTime: 0s}}}"
    start_both
    claim_create before Block 4Mi
    claim_select before
    before=$(claim_volume before)

    relabel "new-$NODE"
    wait_topology "new-$NODE"
    wait_warning before NodeRelabelled "kubernetes.io/hostname=host-$NODE"
    claim_create after Block 4Mi
    claim_select after
    contains "$(pv_get "$(claim_volume after)" .spec.nodeAffinity)" "new-$NODE"
    claim_delete before
    wait_for pv_absent "$before"
    not grep -i 'denied\|forbidden' "$WORK/$AGENT/agent.log"
}

@test "when another Node takes over the labels, an unclaimed PV is withdrawn without its agent, and a claim is warned" {
    config_class "volumeMode: Block"
    disk_link free >/dev/null
    disk_link a >/dev/null
    node_create "$NODE-b"
    start_both
    claim_bind "$(pv_name a)"
    wait_pv "$(pv_name free)"
    agent_stop
    # shellcheck disable=SC2016 # a variable of jq
    theirs=$(pv_put "$NODE-b" 'terms([host("host-\($node)")]) | .spec.local.path = "'"$DISKS/a\"")
    copy=$(pv_put "$NODE" "terms([host(\"host-$NODE\")])")

    relabel "host-$NODE" "$NODE-b"
    wait_warning data AffinitySelectsOtherNode "the Node $NODE-b has its labels"
    wait_event "$(pv_name free)" '.reason == "AffinitySelectsOtherNode"'
    wait_object "$theirs" ".metadata.annotations[\"localvol.io/shared-with\"] == \"$(pv_name a)\""
    wait_pv "$(pv_name free)"

    relabel "new-$NODE"
    wait_for pv_absent "$(pv_name free)"
    confined_agent_start
    wait_pinned "$(pv_name free)" "new-$NODE"
    wait_pv "$(pv_name a)" Bound
    wait_pv "${copy##*/}"
}

#!/usr/bin/env bats
# The forms that a configuration takes, and changes to it while the agent runs.

load ../lib/e2e

# Updates $CONFIG as the kubelet updates a mounted ConfigMap. Arguments: KEY VALUE...
configmap_project() {
    local version=..$SRANDOM old keys=() key
    old=$(readlink "$CONFIG/..data") || true
    mkdir -p "$CONFIG/$version"
    while (($#)); do
        echo "$2" >"$CONFIG/$version/$1"
        keys+=("$1")
        shift 2
    done
    ln -s "$version" "$CONFIG/..data_tmp"
    mv -T "$CONFIG/..data_tmp" "$CONFIG/..data"
    for key in "${keys[@]}"; do
        [[ -L $CONFIG/$key ]] || ln -s "..data/$key" "$CONFIG/$key"
    done
    [[ -z $old ]] || rm -r "${CONFIG:?}/$old"
}

@test "an edit takes effect, whether the file is replaced or written in place" {
    config_class "namePattern: a"
    disk_link a
    disk_link b
    agent_start
    wait_pv "$(pv_name a)"

    config_class "namePattern: b"
    wait_pv "$(pv_name b)"
    wait_for pv_absent "$(pv_name a)"

    echo "storageClassMap: {$CLASS: {hostDir: $DISKS}}" >"$CONFIG"
    wait_pv "$(pv_name a)"
}

@test "a mounted ConfigMap is read, and followed through each swap of ..data" {
    CONFIG=$WORK/configmap
    configmap_project storageClassMap "$CLASS: {hostDir: $DISKS, namePattern: a}"
    for name in a b c; do
        disk_link "$name"
    done
    agent_start
    wait_pv "$(pv_name a)"

    configmap_project storageClassMap "$CLASS: {hostDir: $DISKS, namePattern: 'a,b'}"
    wait_pv "$(pv_name b)"
    configmap_project storageClassMap "$CLASS: {hostDir: $DISKS}" labelsForPV "round: 3"
    wait_object "$PVS/$(pv_name c)" '.metadata.labels.round == "3"'
}

@test "a ConfigMap manifest is a configuration" {
    config_write <<YAML
apiVersion: v1
kind: ConfigMap
metadata: {name: local-provisioner-config}
data:
  storageClassMap: |
    $CLASS:
      hostDir: $DISKS
      volumeMode: Block
YAML
    disk_link a
    agent_start
    wait_object "$PVS/$(pv_name a)" '.spec.volumeMode == "Block"'
}

@test "SIGHUP reloads" {
    config_class "namePattern: a"
    disk_link b
    # A write through a shared mapping raises no event until the file is closed.
    cat >"$WORK/edit.c" <<'C'
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    char *text = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
    strstr(text, "namePattern: a")[13] = 'b';
    return pause();
}
C
    gcc -o "$WORK/edit" "$WORK/edit.c"
    agent_start
    wait_ready
    process_start "$WORK/editor" "$WORK/edit" "$CONFIG"
    wait_for grep -q "namePattern: b" "$CONFIG"

    agent_signal HUP
    wait_pv "$(pv_name b)"
}

@test "a bad edit is reported with its line, and the last good configuration stays in force" {
    config_class "volumeMode: Block"
    disk=$(disk_link a)
    pv=$(pv_name a)
    agent_start
    claim_bind "$pv"
    disk_fill "$disk"

    config_class "volumeMode: Blok"
    wait_status '.ready and any(.warnings[]; contains("discovery.yaml:4") and contains("volumeMode"))'
    wait_log "discovery.yaml:4"
    claim_delete
    wait_new_pv "$pv" "$PV_UID"
    disk_is_zero "$disk"
    disk_link b
    wait_object "$PVS/$(pv_name b)" '.spec.volumeMode == "Block"'

    config_class "volumeMode: Block"
    wait_status '.warnings == []'
}

@test "a configuration that vanishes withdraws nothing" {
    config_class
    disk_link a
    agent_start
    wait_pv "$(pv_name a)"
    uid=$(pv_uid "$(pv_name a)")

    rm "$CONFIG"
    wait_status 'any(.warnings[]; contains("discovery.yaml"))'
    disk_link b
    wait_pv "$(pv_name b)"
    equal "$(pv_uid "$(pv_name a)")" "$uid"
}

@test "removing a class withdraws its free PVs and leaves the claimed ones" {
    config_class "volumeMode: Block"
    disk=$(disk_link claimed)
    disk_link free
    agent_start
    claim_bind "$(pv_name claimed)"
    disk_fill "$disk"
    wait_pv "$(pv_name free)"

    mkdir "$WORK/elsewhere"
    config_write <<<"storageClassMap: {$CLASS-other: {hostDir: $WORK/elsewhere}}"
    wait_for pv_absent "$(pv_name free)"
    equal "$(pv_get "$(pv_name claimed)" '[.status.phase, .metadata.deletionTimestamp]')" '["Bound",null]'
    disk_has "$disk"
}

@test "a bad configuration at the start exits 2 with file, line and cause" {
    config_class "volumeMode: Blok"
    run timeout 60 "$LOCALVOL" run --config "$CONFIG" --kubeconfig "$LOCALVOL_CLUSTER/agent.kubeconfig" \
        --node-name "$NODE" --state-dir "$WORK/state" --listen-address "127.0.0.1:$(free_port)"
    equal "$status" 2
    contains "$output" "$CONFIG:4"
    contains "$output" Blok
}

# For `promtool test rules`. A check without exp_alerts expects silence.
rule_files: [../../packaging/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a claim on someone else's data alerts at once
    interval: 1m
    input_series:
      - series: 'localvol_volume_info{volume="a", instance="n1", node="n1", state="Claimed", reason="OtherData"}'
        values: 1x2
      - series: 'localvol_volume_info{volume="b", instance="n1", node="n1", state="Held", reason="OtherData"}'
        values: 1x2
    alert_rule_test:
      - eval_time: 1m
        alertname: LocalvolClaimOnOtherData
        exp_alerts:
          - exp_labels: {severity: critical, volume: a, instance: n1, node: n1, state: Claimed, reason: OtherData}
            exp_annotations:
              summary: a on n1 may have someone else's data.
              description: "Find out whose it is. `localvol status` gives the cause and the remedy."
              runbook_url: docs/operating/troubleshooting.md#storage-with-data-on-it

  - name: held and missing volumes alert only if they stay so
    interval: 1m
    input_series:
      - series: 'localvol_volume_info{volume="a", class="fast", path="/mnt/a", instance="n1", node="n1", state="Held", reason="HasSignature"}'
        values: 1x20
      - series: 'localvol_volume_info{volume="b", class="fast", path="/mnt/b", instance="n1", node="n1", state="Missing", reason="StorageMissing"}'
        values: 1x20
      - series: 'localvol_volume_info{volume="c", class="fast", path="/mnt/c", instance="n1", node="n1", state="Missing", reason="StorageMissing"}'
        values: 1 1 stale
      - series: 'localvol_volume_info{volume="d", class="fast", path="/mnt/d", instance="n1", node="n1", state="Claimed"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 10m, alertname: LocalvolVolumeHeld}
      - {eval_time: 4m, alertname: LocalvolVolumeMissing}
      - eval_time: 16m
        alertname: LocalvolVolumeHeld
        exp_alerts:
          - exp_labels: {severity: warning, volume: a, class: fast, path: /mnt/a, instance: n1, node: n1, state: Held, reason: HasSignature}
            exp_annotations:
              summary: a on n1 may hold data, and is not offered (HasSignature).
              description: "Settle it with `localvol release`, and --wipe or --keep-data."
              runbook_url: docs/operating/troubleshooting.md#storage-with-data-on-it
      - eval_time: 6m
        alertname: LocalvolVolumeMissing
        exp_alerts:
          - exp_labels: {severity: critical, volume: b, class: fast, path: /mnt/b, instance: n1, node: n1, state: Missing, reason: StorageMissing}
            exp_annotations:
              summary: The storage of b on n1 is gone (StorageMissing).
              description: "Bring it back, or run `localvol forget` if it is gone for good."
              runbook_url: docs/operating/troubleshooting.md#storage-that-is-gone-or-has-changed

  - name: a wipe is stuck when it stops moving, however slow it is
    interval: 1m
    input_series:
      - series: 'localvol_wipe_elapsed_seconds{volume="stuck", class="fast", path="/mnt/stuck", instance="n1"}'
        values: 0+60x60
      - series: 'localvol_wipe_done_bytes{volume="stuck", class="fast", path="/mnt/stuck", instance="n1"}'
        values: 0+10x10 100x50
      - series: 'localvol_wipe_total_bytes{volume="stuck", class="fast", path="/mnt/stuck", instance="n1"}'
        values: 1000x60
      - series: 'localvol_wipe_elapsed_seconds{volume="slow", class="fast", path="/mnt/slow", instance="n1"}'
        values: 90000+60x60
      - series: 'localvol_wipe_done_bytes{volume="slow", class="fast", path="/mnt/slow", instance="n1"}'
        values: 0+1x60
      - series: 'localvol_wipe_total_bytes{volume="slow", class="fast", path="/mnt/slow", instance="n1"}'
        values: 1000x60
      - series: 'localvol_volume_info{volume="stuck", class="fast", path="/mnt/stuck", instance="n1", node="n1", state="Wiping"}'
        values: 1x60
      - series: 'localvol_volume_info{volume="slow", class="fast", path="/mnt/slow", instance="n1", node="n1", state="Wiping"}'
        values: 1x60
    alert_rule_test:
      - {eval_time: 35m, alertname: LocalvolWipeStuck}
      - eval_time: 50m
        alertname: LocalvolWipeStuck
        exp_alerts:
          - exp_labels: {severity: warning, volume: stuck, class: fast, path: /mnt/stuck, instance: n1, node: n1}
            exp_annotations:
              summary: The wipe of stuck on n1 shows no progress.
              description: "Look for errors of the disk in the kernel's log."
              runbook_url: docs/operating/troubleshooting.md#wipes-and-pvs-that-do-not-move-on

  - name: a cleaner command, which reports no progress, has a day
    interval: 1m
    input_series:
      - series: 'localvol_wipe_elapsed_seconds{volume="a", class="fast", path="/mnt/a", instance="n1"}'
        values: 84000+60x60
      - series: 'localvol_wipe_done_bytes{volume="a", class="fast", path="/mnt/a", instance="n1"}'
        values: 0x60
      - series: 'localvol_volume_info{volume="a", class="fast", path="/mnt/a", instance="n1", node="n1", state="Wiping"}'
        values: 1x60
    alert_rule_test:
      - {eval_time: 39m, alertname: LocalvolWipeStuck}
      - eval_time: 50m
        alertname: LocalvolWipeStuck
        exp_alerts:
          - exp_labels: {severity: warning, volume: a, class: fast, path: /mnt/a, instance: n1, node: n1}
            exp_annotations:
              summary: The wipe of a on n1 shows no progress.
              description: "Look for errors of the disk in the kernel's log."
              runbook_url: docs/operating/troubleshooting.md#wipes-and-pvs-that-do-not-move-on

  - name: a wipe that keeps failing alerts through its attempts; one that failed once or has since ended does not
    interval: 1m
    input_series:
      - series: 'localvol_volume_info{volume="bad", class="fast", path="/mnt/bad", instance="n1", node="n1", state="Waiting", reason="WipeFailed"}'
        values: 1x9 stale _x9 1x9 stale
      - series: 'localvol_volume_info{volume="bad", class="fast", path="/mnt/bad", instance="n1", node="n1", state="Wiping"}'
        values: _x10 1x9 stale _x9 1x19
      - series: 'localvol_volume_info{volume="once", class="fast", path="/mnt/once", instance="n1", node="n1", state="Waiting", reason="WipeFailed"}'
        values: 1 stale
      - series: 'localvol_volume_info{volume="once", class="fast", path="/mnt/once", instance="n1", node="n1", state="Wiping"}'
        values: _ 1x50
      - series: 'localvol_volume_info{volume="ended", class="fast", path="/mnt/ended", instance="n1", node="n1", state="Waiting", reason="WipeFailed"}'
        values: 1x20 stale
      - series: 'localvol_volume_info{volume="ended", class="fast", path="/mnt/ended", instance="n1", node="n1", state="Available"}'
        values: _x21 1x30
    alert_rule_test:
      - {eval_time: 30m, alertname: LocalvolWipeFailing}
      - eval_time: 40m
        alertname: LocalvolWipeFailing
        exp_alerts:
          - exp_labels: {severity: warning, volume: bad, class: fast, path: /mnt/bad, instance: n1, node: n1}
            exp_annotations:
              summary: The wipe of bad on n1 keeps failing.
              description: "`localvol status` has the error. Check the disk and the class's cleaner."
              runbook_url: docs/operating/troubleshooting.md#wipes-and-pvs-that-do-not-move-on

  - name: a released volume that stays in use
    interval: 1m
    input_series:
      - series: 'localvol_volume_info{volume="a", class="fast", path="/mnt/a", instance="n1", node="n1", state="Waiting", reason="LoopOnTop"}'
        values: 1x70
      - series: 'localvol_volume_info{volume="b", class="fast", path="/mnt/b", instance="n1", node="n1", state="Skipped", reason="Mounted"}'
        values: 1x70
    alert_rule_test:
      - {eval_time: 50m, alertname: LocalvolWipeBlocked}
      - eval_time: 65m
        alertname: LocalvolWipeBlocked
        exp_alerts:
          - exp_labels: {severity: warning, volume: a, class: fast, path: /mnt/a, instance: n1, node: n1, state: Waiting, reason: LoopOnTop}
            exp_annotations:
              summary: a on n1 is still in use (LoopOnTop).
              description: "`localvol status` names the user. Once that ends the agent goes on, or holds what the host wrote."
              runbook_url: docs/operating/troubleshooting.md#storage-in-use

  - name: a class is judged across its nodes, without what it skips
    interval: 1m
    input_series:
      - series: 'localvol_class_volumes{class="low", instance="n1", state="Available"}'
        values: 1x20
      - series: 'localvol_class_volumes{class="low", instance="n2", state="Claimed"}'
        values: 19x20
      - series: 'localvol_class_volumes{class="fine", instance="n1", state="Available"}'
        values: 0x20
      - series: 'localvol_class_volumes{class="fine", instance="n1", state="Claimed"}'
        values: 5x20
      - series: 'localvol_class_volumes{class="fine", instance="n2", state="Available"}'
        values: 1x20
      - series: 'localvol_class_volumes{class="fine", instance="n2", state="Skipped"}'
        values: 50x20
      - series: 'localvol_class_volumes{class="carved", instance="n1", state="Available"}'
        values: 1x20
      - series: 'localvol_class_volumes{class="carved", instance="n1", state="Claimed"}'
        values: 30x20
      - series: 'localvol_volume_state{volume="pool-1a2b3c4d", class="carved", instance="n1", state="Available"}'
        values: 1x20
      - series: 'localvol_class_volumes{class="unused", instance="n1", state="Available"}'
        values: 0x20
    alert_rule_test:
      - {eval_time: 10m, alertname: LocalvolClassNearlyExhausted}
      - eval_time: 16m
        alertname: LocalvolClassNearlyExhausted
        exp_alerts:
          - exp_labels: {severity: warning, class: low}
            exp_annotations:
              summary: 5% of the volumes of class low are on offer.
              description: "Add disks, or free volumes that are held, retained or cordoned."
              runbook_url: docs/operating/capacity.md#the-figures

  - name: an agent that is not ready, or has refused an edit
    interval: 1m
    input_series:
      - series: 'localvol_node_info{instance="n1", node="n1"}'
        values: 1x20
      - series: 'localvol_node_info{instance="n2", node="n2"}'
        values: 1x20
      - series: 'localvol_ready{instance="n1"}'
        values: 0x20
      - series: 'localvol_ready{instance="n2"}'
        values: 0 1x20
      - series: 'localvol_config_last_reload_successful{instance="n1"}'
        values: 1x20
      - series: 'localvol_config_last_reload_successful{instance="n2"}'
        values: 0x20
    alert_rule_test:
      - eval_time: 16m
        alertname: LocalvolNotReady
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, node: n1}
            exp_annotations:
              summary: localvol on n1 is not ready.
              description: "`localvol status`, or the log of a controller, gives the cause."
              runbook_url: docs/operating/troubleshooting.md#the-whole-node
      - eval_time: 16m
        alertname: LocalvolConfigRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: n2, node: n2}
            exp_annotations:
              summary: localvol on n2 has refused an edit, and would not start again with it.
              description: "`localvol check-config` gives the line and the key."
              runbook_url: docs/reference/commands.md#scan-and-check-config

  - name: a spare disk, a mirror and a foreign pool are named with their claim and disk
    interval: 1m
    input_series:
      - series: 'localvol_volume_info{volume="a", node="n1", state="Missing", reason="SpareMissing", disk="S1 in slot 3"}'
        values: 1x20
      - series: 'localvol_volume_info{volume="pvc-b", node="n1", state="Claimed", reason="Degraded", claim="db/data"}'
        values: 1x20
      - series: 'localvol_volume_info{volume="pool-c", node="n1", state="Skipped", reason="ForeignPool", disk="S2"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 4m, alertname: LocalvolSpareMissing}
      - eval_time: 6m
        alertname: LocalvolSpareMissing
        exp_alerts:
          - exp_labels: {severity: warning, volume: a, node: n1, state: Missing, reason: SpareMissing, disk: S1 in slot 3}
            exp_annotations:
              summary: "The unused a on n1, disk S1 in slot 3, has vanished."
              description: "Bring it back, or run `localvol forget` if it is gone for good."
              runbook_url: docs/operating/troubleshooting.md#storage-that-is-gone-or-has-changed
      - {eval_time: 10m, alertname: LocalvolMirrorDegraded}
      - eval_time: 16m
        alertname: LocalvolMirrorDegraded
        exp_alerts:
          - exp_labels: {severity: warning, volume: pvc-b, node: n1, state: Claimed, reason: Degraded, claim: db/data}
            exp_annotations:
              summary: "The mirror pvc-b (claim db/data) on n1 has only one copy."
              description: "Bring its disk back, or add one that has room."
              runbook_url: docs/operating/lvm.md#a-lost-disk
      - {eval_time: 10m, alertname: LocalvolForeignPool}
      - eval_time: 16m
        alertname: LocalvolForeignPool
        exp_alerts:
          - exp_labels: {severity: warning, volume: pool-c, node: n1, state: Skipped, reason: ForeignPool, disk: S2}
            exp_annotations:
              summary: "pool-c on n1, disk S2, is another node's pool, and may have its tenants' data."
              description: "Run `localvol takeover` with that node's name, or erase it with `localvol release --wipe`."
              runbook_url: docs/operating/recovery.md#disks-that-move-to-another-machine
      - {eval_time: 16m, alertname: LocalvolVolumeMissing}

  - name: what the controller finds about claims and agents
    interval: 1m
    input_series:
      - series: 'localvol_claim_trouble{claim="db/a", reason="ClaimDeleted", node="n1", volume="pv-a", path="/mnt/a"}'
        values: 1x20
      - series: 'localvol_claim_trouble{claim="db/ending", reason="ClaimDeleted", node="n1", volume="pv-e", path="/mnt/e"}'
        values: 1 stale
      - series: 'localvol_claim_trouble{claim="db/b", reason="Pending", class="fast"}'
        values: 1x20
      - series: 'localvol_claim_trouble{claim="db/c", reason="NodeGone", node="n2", volume="pv-c", path="/mnt/c"}'
        values: 1x20
      - series: 'localvol_agent_down{node="n3"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 1m, alertname: LocalvolClaimDeleted}
      - eval_time: 3m
        alertname: LocalvolClaimDeleted
        exp_alerts:
          - exp_labels: {severity: critical, claim: db/a, reason: ClaimDeleted, node: n1, volume: pv-a, path: /mnt/a}
            exp_annotations:
              summary: "The claim db/a is deleted. Its data at /mnt/a on n1 will be wiped when its pod ends."
              description: "To keep it, set the reclaim policy of the PV pv-a to Retain."
              runbook_url: docs/operating/recovery.md#a-claim-is-deleted-by-accident
      - {eval_time: 10m, alertname: LocalvolClaimPending}
      - eval_time: 16m
        alertname: LocalvolClaimPending
        exp_alerts:
          - exp_labels: {severity: warning, claim: db/b, reason: Pending, class: fast}
            exp_annotations:
              summary: "The claim db/b of class fast has no volume (Pending)."
              description: "`kubectl describe` of the claim, or of its pod, gives the cause."
              runbook_url: docs/operating/controller.md#why-a-claim-is-pending
      - {eval_time: 4m, alertname: LocalvolClaimOnDeletedNode}
      - eval_time: 6m
        alertname: LocalvolClaimOnDeletedNode
        exp_alerts:
          - exp_labels: {severity: critical, claim: db/c, reason: NodeGone, node: n2, volume: pv-c, path: /mnt/c}
            exp_annotations:
              summary: "The claim db/c has its data at /mnt/c on n2, whose Node does not exist."
              description: "Run `localvol takeover` where its disks are now, or delete the claim."
              runbook_url: docs/operating/recovery.md#disks-that-move-to-another-machine
      - {eval_time: 4m, alertname: LocalvolAgentDown}
      - eval_time: 6m
        alertname: LocalvolAgentDown
        exp_alerts:
          - exp_labels: {severity: warning, node: n3}
            exp_annotations:
              summary: "The agent on n3 is down."
              description: "Start it, or let it reach the API server. Until then that node makes and wipes no volume."
              runbook_url: docs/operating/controller.md#an-agent-that-is-down

  - name: a dynamic class is nearly full on one node, and a static one does not count
    interval: 1m
    input_series:
      - series: 'localvol_node_info{instance="n1", node="n1"}'
        values: 1x20
      - series: 'localvol_class_available_bytes{class="db", instance="n1"}'
        values: 5x20
      - series: 'localvol_class_capacity_bytes{class="db", instance="n1"}'
        values: 100x20
      - series: 'localvol_class_available_bytes{class="roomy", instance="n1"}'
        values: 50x20
      - series: 'localvol_class_capacity_bytes{class="roomy", instance="n1"}'
        values: 100x20
      - series: 'localvol_class_available_bytes{class="static", instance="n1"}'
        values: 0x20
      - series: 'localvol_class_capacity_bytes{class="static", instance="n1"}'
        values: 100x20
      - series: 'localvol_volume_state{volume="pool-db", class="db", instance="n1", state="Available"}'
        values: 1x20
      - series: 'localvol_volume_state{volume="pool-roomy", class="roomy", instance="n1", state="Available"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 10m, alertname: LocalvolPoolNearlyFull}
      - eval_time: 16m
        alertname: LocalvolPoolNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, class: db, instance: n1, node: n1}
            exp_annotations:
              summary: "5% of the class db is free on n1."
              description: "Add a disk, or free volumes that are held or retained."
              runbook_url: docs/operating/capacity.md#the-figures

  - name: a failing disk alerts soon, a warning only if it lasts, and an unknown disk never
    interval: 1m
    input_series:
      - series: 'localvol_disk_health{device="/dev/sda", serial="Z1", slot="enclosure slot 4", node="n1", health="Failing", cause="Offline"}'
        values: 1x40
      - series: 'localvol_disk_health{device="/dev/md0", node="n1", health="Warning", cause="ArrayDegraded"}'
        values: 1x40
      - series: 'localvol_disk_health{device="/dev/sdc", node="n1", health="Warning", cause="Hot"}'
        values: 1x10 stale
      - series: 'localvol_disk_health{device="/dev/vdb", node="n1", health="Unknown"}'
        values: 1x40
    alert_rule_test:
      - {eval_time: 20m, alertname: LocalvolDiskWarning}
      - eval_time: 3m
        alertname: LocalvolDiskFailing
        exp_alerts:
          - exp_labels: {severity: critical, device: /dev/sda, serial: Z1, slot: enclosure slot 4, node: n1, health: Failing, cause: Offline}
            exp_annotations:
              summary: The disk /dev/sda, serial Z1, in enclosure slot 4 on n1 is failing (Offline).
              description: "`kubectl localvol disks --problems` shows its claims. Move their data, and replace it."
              runbook_url: docs/operating/disk-health.md#a-failing-disk
      - eval_time: 31m
        alertname: LocalvolDiskWarning
        exp_alerts:
          - exp_labels: {severity: warning, device: /dev/md0, node: n1, health: Warning, cause: ArrayDegraded}
            exp_annotations:
              summary: The disk /dev/md0 on n1 has a warning (ArrayDegraded).
              description: "`kubectl localvol disks --problems` gives the figures. It is still offered."
              runbook_url: docs/operating/disk-health.md#causes

  - name: a thin pool alerts once for its node, and at once when it is full
    interval: 1m
    input_series:
      - series: 'localvol_volume_info{volume="pool-a", node="n1", state="Waiting", reason="ThinPoolFilling"}'
        values: 1x5
      - series: 'localvol_volume_info{volume="pvc-b", node="n1", state="Claimed", reason="ThinPoolFilling"}'
        values: 1x5
      - series: 'localvol_volume_info{volume="pool-c", node="n2", state="Waiting", reason="ThinPoolFull"}'
        values: 1 stale
      - series: 'localvol_volume_info{volume="pvc-d", node="n2", state="Claimed", reason="ThinPoolFull"}'
        values: 1 stale
      - series: 'localvol_volume_info{volume="pool-e", node="n3", state="Available"}'
        values: 1x5
    alert_rule_test:
      - {eval_time: 0m, alertname: LocalvolThinPoolFilling}
      - eval_time: 2m
        alertname: LocalvolThinPoolFilling
        exp_alerts:
          - exp_labels: {severity: warning, node: n1}
            exp_annotations:
              summary: "A thin pool on n1 is 80% full or more, and has promised more than it has."
              description: "Add a disk, or delete snapshots or claims, before writes fail."
              runbook_url: docs/operating/thin.md#overcommit
      - eval_time: 0m
        alertname: LocalvolThinPoolFull
        exp_alerts:
          - exp_labels: {severity: critical, node: n2}
            exp_annotations:
              summary: "A thin pool on n2 is full, so writes fail."
              description: "Add a disk, or delete snapshots or claims."
              runbook_url: docs/operating/thin.md#overcommit
      - {eval_time: 2m, alertname: LocalvolThinPoolFull}

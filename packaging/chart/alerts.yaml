# Prometheus rules for localvol. docs/reference/metrics.md says how to load them.
groups:
  - name: localvol
    rules:
      - alert: LocalvolVolumeHeld
        expr: localvol_volume_info{state="Held"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} may hold data, and is not offered ({{ $labels.reason }})."
          description: "Settle it with `localvol release`, and --wipe or --keep-data."
          runbook_url: docs/operating/troubleshooting.md#storage-with-data-on-it

      - alert: LocalvolVolumeMissing
        expr: localvol_volume_info{state="Missing", reason!="SpareMissing"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The storage of {{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} is gone ({{ $labels.reason }})."
          description: "Bring it back, or run `localvol forget` if it is gone for good."
          runbook_url: docs/operating/troubleshooting.md#storage-that-is-gone-or-has-changed

      - alert: LocalvolSpareMissing
        expr: localvol_volume_info{reason="SpareMissing"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The unused {{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} has vanished."
          description: "Bring it back, or run `localvol forget` if it is gone for good."
          runbook_url: docs/operating/troubleshooting.md#storage-that-is-gone-or-has-changed

      - alert: LocalvolMirrorDegraded
        expr: localvol_volume_info{reason="Degraded"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The mirror {{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} has only one copy."
          description: "Bring its disk back, or add one that has room."
          runbook_url: docs/operating/lvm.md#a-lost-disk

      - alert: LocalvolThinPoolFilling
        expr: max by (node) (localvol_volume_info{reason="ThinPoolFilling"})
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A thin pool on {{ $labels.node }} is 80% full or more, and has promised more than it has."
          description: "Add a disk, or delete snapshots or claims, before writes fail."
          runbook_url: docs/operating/thin.md#overcommit

      - alert: LocalvolThinPoolFull
        expr: max by (node) (localvol_volume_info{reason="ThinPoolFull"})
        labels: {severity: critical}
        annotations:
          summary: "A thin pool on {{ $labels.node }} is full, so writes fail."
          description: "Add a disk, or delete snapshots or claims."
          runbook_url: docs/operating/thin.md#overcommit

      - alert: LocalvolDiskFailing
        expr: localvol_disk_health{health="Failing"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The disk {{ $labels.device }}{{ with $labels.serial }}, serial {{ . }},{{ end }}{{ with $labels.slot }} in {{ . }}{{ end }} on {{ $labels.node }} is failing ({{ $labels.cause }})."
          description: "`kubectl localvol disks --problems` shows its claims. Move their data, and replace it."
          runbook_url: docs/operating/disk-health.md#a-failing-disk

      - alert: LocalvolDiskWarning
        expr: localvol_disk_health{health="Warning"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The disk {{ $labels.device }}{{ with $labels.serial }}, serial {{ . }},{{ end }}{{ with $labels.slot }} in {{ . }}{{ end }} on {{ $labels.node }} has a warning ({{ $labels.cause }})."
          description: "`kubectl localvol disks --problems` gives the figures. It is still offered."
          runbook_url: docs/operating/disk-health.md#causes

      - alert: LocalvolForeignPool
        expr: localvol_volume_info{reason="ForeignPool", state="Skipped"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} is another node's pool, and may have its tenants' data."
          description: "Run `localvol takeover` with that node's name, or erase it with `localvol release --wipe`."
          runbook_url: docs/operating/recovery.md#disks-that-move-to-another-machine

      - alert: LocalvolClaimOnOtherData
        expr: localvol_volume_info{state="Claimed", reason="OtherData"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} may have someone else's data."
          description: "Find out whose it is. `localvol status` gives the cause and the remedy."
          runbook_url: docs/operating/troubleshooting.md#storage-with-data-on-it

      # A pod that is ending holds its claim for some seconds too.
      - alert: LocalvolClaimDeleted
        expr: localvol_claim_trouble{reason="ClaimDeleted"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The claim {{ $labels.claim }} is deleted. Its data at {{ $labels.path }} on {{ $labels.node }} will be wiped when its pod ends."
          description: "To keep it, set the reclaim policy of the PV {{ $labels.volume }} to Retain."
          runbook_url: docs/operating/recovery.md#a-claim-is-deleted-by-accident

      - alert: LocalvolClaimPending
        expr: localvol_claim_trouble{volume=""}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The claim {{ $labels.claim }} of class {{ $labels.class }} has no volume{{ with $labels.node }} on {{ . }}{{ end }} ({{ $labels.reason }})."
          description: "`kubectl describe` of the claim, or of its pod, gives the cause."
          runbook_url: docs/operating/controller.md#why-a-claim-is-pending

      - alert: LocalvolClaimOnDeletedNode
        expr: localvol_claim_trouble{reason="NodeGone"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The claim {{ $labels.claim }} has its data at {{ $labels.path }} on {{ $labels.node }}, whose Node does not exist."
          description: "Run `localvol takeover` where its disks are now, or delete the claim."
          runbook_url: docs/operating/recovery.md#disks-that-move-to-another-machine

      # Without a total there is no progress to watch, and only the time tells.
      - alert: LocalvolWipeStuck
        expr: |
          (
            localvol_wipe_elapsed_seconds > 30 * 60
              and localvol_wipe_total_bytes
              and changes(localvol_wipe_done_bytes[30m]) == 0
            or localvol_wipe_elapsed_seconds > 24 * 3600
              unless localvol_wipe_total_bytes
          ) * on (instance, volume, class, path) group_left (node, claim, disk)
            topk by (instance, volume, class, path) (1, localvol_volume_info{state!~"Missing|Skipped"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The wipe of {{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} shows no progress."
          description: "Look for errors of the disk in the kernel's log."
          runbook_url: docs/operating/troubleshooting.md#wipes-and-pvs-that-do-not-move-on

      # The reason goes away during each new attempt, so it is remembered until the volume moves on.
      - alert: LocalvolWipeFailing
        expr: |
          max without (state, reason) (max_over_time(localvol_volume_info{reason="WipeFailed"}[30m]))
            and ignoring (state, reason) localvol_volume_info{state=~"Waiting|Wiping"}
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: "The wipe of {{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} keeps failing."
          description: "`localvol status` has the error. Check the disk and the class's cleaner."
          runbook_url: docs/operating/troubleshooting.md#wipes-and-pvs-that-do-not-move-on

      - alert: LocalvolWipeBlocked
        expr: localvol_volume_info{state="Waiting", reason=~"Mounted|MountedForPod|NestedMount|LoopOnTop|HasHolders|Busy|OpenForWriting|Swap"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }}{{ with $labels.claim }} (claim {{ . }}){{ end }} on {{ $labels.node }}{{ with $labels.disk }}, disk {{ . }},{{ end }} is still in use ({{ $labels.reason }})."
          description: "`localvol status` names the user. Once that ends the agent goes on, or holds what the host wrote."
          runbook_url: docs/operating/troubleshooting.md#storage-in-use

      # A pool is one volume however much room it has, so counting says nothing of its class.
      - alert: LocalvolClassNearlyExhausted
        expr: |
          sum by (class) (localvol_class_volumes{state="Available"})
            / sum by (class) (localvol_class_volumes{state!~"Skipped|Retired"})
            < 0.1
          unless on (class) localvol_volume_state{volume=~"pool-.*"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the volumes of class {{ $labels.class }} are on offer."
          description: "Add disks, or free volumes that are held, retained or cordoned."
          runbook_url: docs/operating/capacity.md#the-figures

      # By node, since a volume can grow only where it is.
      - alert: LocalvolPoolNearlyFull
        expr: |
          (
            localvol_class_available_bytes / localvol_class_capacity_bytes < 0.1
              and on (instance, class) localvol_volume_state{volume=~"pool-.*", state="Available"}
          ) * on (instance) group_left (node) localvol_node_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the class {{ $labels.class }} is free on {{ $labels.node }}."
          description: "Add a disk, or free volumes that are held or retained."
          runbook_url: docs/operating/capacity.md#the-figures

      - alert: LocalvolAgentDown
        expr: localvol_agent_down
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.node }} is down."
          description: "Start it, or let it reach the API server. Until then that node makes and wipes no volume."
          runbook_url: docs/operating/controller.md#an-agent-that-is-down

      - alert: LocalvolNotReady
        expr: (localvol_ready == 0) * on (instance) group_left (node) localvol_node_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "localvol on {{ $labels.node }} is not ready."
          description: "`localvol status`, or the log of a controller, gives the cause."
          runbook_url: docs/operating/troubleshooting.md#the-whole-node

      - alert: LocalvolConfigRefused
        expr: (localvol_config_last_reload_successful == 0) * on (instance) group_left (node) localvol_node_info
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "localvol on {{ $labels.node }} has refused an edit, and would not start again with it."
          description: "`localvol check-config` gives the line and the key."
          runbook_url: docs/reference/commands.md#scan-and-check-config

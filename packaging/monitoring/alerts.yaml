# Prometheus rules for localvol. docs/reference/metrics.md says how to load them, and what to do about each.
groups:
  - name: localvol
    rules:
      - alert: LocalvolVolumeHeld
        expr: localvol_volume_state{state="Held"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.path }} on {{ $labels.instance }} may hold data, and is not offered ({{ $labels.reason }})."
          description: Settle it with `localvol release`, and --wipe or --keep-data.

      - alert: LocalvolVolumeMissing
        expr: localvol_volume_state{state="Missing"}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The storage of {{ $labels.volume }} on {{ $labels.instance }} is gone ({{ $labels.reason }})."
          description: Bring it back, or run `localvol forget` if it is gone for good.

      - alert: LocalvolClaimOnOtherData
        expr: localvol_volume_state{state="Claimed", reason="OtherData"}
        labels: {severity: critical}
        annotations:
          summary: "The claim of {{ $labels.volume }} on {{ $labels.instance }} may have someone else's data."
          description: "Find out whose it is. `localvol status` gives the cause and the remedy."

      # Without a total there is no progress to watch, and only the time tells.
      - alert: LocalvolWipeStuck
        expr: |
          localvol_wipe_elapsed_seconds > 30 * 60
            and localvol_wipe_total_bytes
            and changes(localvol_wipe_done_bytes[30m]) == 0
          or localvol_wipe_elapsed_seconds > 24 * 3600
            unless localvol_wipe_total_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The wipe of {{ $labels.volume }} on {{ $labels.instance }} shows no progress."
          description: Look for errors of the disk in the kernel's log.

      # The reason goes away during each new attempt, so it is remembered until the volume moves on.
      - alert: LocalvolWipeFailing
        expr: |
          max without (state, reason) (max_over_time(localvol_volume_state{reason="WipeFailed"}[30m]))
            and ignoring (state, reason) localvol_volume_state{state=~"Waiting|Wiping"}
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: "The wipe of {{ $labels.volume }} on {{ $labels.instance }} keeps failing."
          description: "`localvol status` has the error. Check the disk and the class's cleaner."

      - alert: LocalvolWipeBlocked
        expr: localvol_volume_state{state="Waiting", reason=~"Mounted|MountedForPod|NestedMount|LoopOnTop|HasHolders|Busy|OpenForWriting|Swap"}
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.volume }} on {{ $labels.instance }} is still in use ({{ $labels.reason }})."
          description: "`localvol status` names the user. Once that ends the agent goes on, or holds what the host wrote."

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
          description: Add disks, or free volumes that are held, retained or cordoned.

      - alert: LocalvolNotReady
        expr: localvol_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} is not ready."
          description: "`localvol status` gives the cause."

      - alert: LocalvolConfigRefused
        expr: localvol_config_last_reload_successful == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The agent on {{ $labels.instance }} has refused an edit, and would not start again with it."
          description: "`localvol status` gives the line and the key."

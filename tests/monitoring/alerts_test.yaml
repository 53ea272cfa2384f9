# For `promtool test rules`. A check without exp_alerts expects silence.
rule_files: [../../packaging/monitoring/alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a claim on someone else's data alerts at once
    interval: 1m
    input_series:
      - series: 'localvol_volume_state{volume="a", instance="n1", state="Claimed", reason="OtherData"}'
        values: 1x2
      - series: 'localvol_volume_state{volume="b", instance="n1", state="Held", reason="OtherData"}'
        values: 1x2
    alert_rule_test:
      - eval_time: 1m
        alertname: LocalvolClaimOnOtherData
        exp_alerts:
          - exp_labels: {severity: critical, volume: a, instance: n1, state: Claimed, reason: OtherData}
            exp_annotations:
              summary: The claim of a on n1 may have someone else's data.
              description: "Find out whose it is. `localvol status` gives the cause and the remedy."

  - name: held and missing volumes alert only if they stay so
    interval: 1m
    input_series:
      - series: 'localvol_volume_state{volume="a", class="fast", path="/mnt/a", instance="n1", state="Held", reason="HasSignature"}'
        values: 1x20
      - series: 'localvol_volume_state{volume="b", class="fast", path="/mnt/b", instance="n1", state="Missing", reason="StorageMissing"}'
        values: 1x20
      - series: 'localvol_volume_state{volume="c", class="fast", path="/mnt/c", instance="n1", state="Missing", reason="StorageMissing"}'
        values: 1 1 stale
      - series: 'localvol_volume_state{volume="d", class="fast", path="/mnt/d", instance="n1", state="Claimed"}'
        values: 1x20
    alert_rule_test:
      - {eval_time: 10m, alertname: LocalvolVolumeHeld}
      - {eval_time: 4m, alertname: LocalvolVolumeMissing}
      - eval_time: 16m
        alertname: LocalvolVolumeHeld
        exp_alerts:
          - exp_labels: {severity: warning, volume: a, class: fast, path: /mnt/a, instance: n1, state: Held, reason: HasSignature}
            exp_annotations:
              summary: /mnt/a on n1 may hold data, and is not offered (HasSignature).
              description: "Settle it with `localvol release`, and --wipe or --keep-data."
      - eval_time: 6m
        alertname: LocalvolVolumeMissing
        exp_alerts:
          - exp_labels: {severity: critical, volume: b, class: fast, path: /mnt/b, instance: n1, state: Missing, reason: StorageMissing}
            exp_annotations:
              summary: The storage of b on n1 is gone (StorageMissing).
              description: "Bring it back, or run `localvol forget` if it is gone for good."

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
    alert_rule_test:
      - {eval_time: 35m, alertname: LocalvolWipeStuck}
      - eval_time: 50m
        alertname: LocalvolWipeStuck
        exp_alerts:
          - exp_labels: {severity: warning, volume: stuck, class: fast, path: /mnt/stuck, instance: n1}
            exp_annotations:
              summary: The wipe of stuck on n1 shows no progress.
              description: "Look for errors of the disk in the kernel's log."

  - name: a cleaner command, which reports no progress, has a day
    interval: 1m
    input_series:
      - series: 'localvol_wipe_elapsed_seconds{volume="a", class="fast", path="/mnt/a", instance="n1"}'
        values: 84000+60x60
      - series: 'localvol_wipe_done_bytes{volume="a", class="fast", path="/mnt/a", instance="n1"}'
        values: 0x60
    alert_rule_test:
      - {eval_time: 39m, alertname: LocalvolWipeStuck}
      - eval_time: 50m
        alertname: LocalvolWipeStuck
        exp_alerts:
          - exp_labels: {severity: warning, volume: a, class: fast, path: /mnt/a, instance: n1}
            exp_annotations:
              summary: The wipe of a on n1 shows no progress.
              description: "Look for errors of the disk in the kernel's log."

  - name: a wipe that keeps failing alerts through its attempts; one that failed once or has since ended does not
    interval: 1m
    input_series:
      - series: 'localvol_volume_state{volume="bad", class="fast", path="/mnt/bad", instance="n1", state="Waiting", reason="WipeFailed"}'
        values: 1x9 stale _x9 1x9 stale
      - series: 'localvol_volume_state{volume="bad", class="fast", path="/mnt/bad", instance="n1", state="Wiping"}'
        values: _x10 1x9 stale _x9 1x19
      - series: 'localvol_volume_state{volume="once", class="fast", path="/mnt/once", instance="n1", state="Waiting", reason="WipeFailed"}'
        values: 1 stale
      - series: 'localvol_volume_state{volume="once", class="fast", path="/mnt/once", instance="n1", state="Wiping"}'
        values: _ 1x50
      - series: 'localvol_volume_state{volume="ended", class="fast", path="/mnt/ended", instance="n1", state="Waiting", reason="WipeFailed"}'
        values: 1x20 stale
      - series: 'localvol_volume_state{volume="ended", class="fast", path="/mnt/ended", instance="n1", state="Available"}'
        values: _x21 1x30
    alert_rule_test:
      - {eval_time: 30m, alertname: LocalvolWipeFailing}
      - eval_time: 40m
        alertname: LocalvolWipeFailing
        exp_alerts:
          - exp_labels: {severity: warning, volume: bad, class: fast, path: /mnt/bad, instance: n1}
            exp_annotations:
              summary: The wipe of bad on n1 keeps failing.
              description: "`localvol status` has the error. Check the disk and the class's cleaner."

  - name: a released volume that stays in use
    interval: 1m
    input_series:
      - series: 'localvol_volume_state{volume="a", class="fast", path="/mnt/a", instance="n1", state="Waiting", reason="LoopOnTop"}'
        values: 1x70
      - series: 'localvol_volume_state{volume="b", class="fast", path="/mnt/b", instance="n1", state="Skipped", reason="Mounted"}'
        values: 1x70
    alert_rule_test:
      - {eval_time: 50m, alertname: LocalvolWipeBlocked}
      - eval_time: 65m
        alertname: LocalvolWipeBlocked
        exp_alerts:
          - exp_labels: {severity: warning, volume: a, class: fast, path: /mnt/a, instance: n1, state: Waiting, reason: LoopOnTop}
            exp_annotations:
              summary: a on n1 is still in use (LoopOnTop).
              description: "`localvol status` names the user. Once that ends the agent goes on, or holds what the host wrote."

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

  - name: an agent that is not ready, or has refused an edit
    interval: 1m
    input_series:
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
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: The agent on n1 is not ready.
              description: "`localvol status` gives the cause."
      - eval_time: 16m
        alertname: LocalvolConfigRefused
        exp_alerts:
          - exp_labels: {severity: warning, instance: n2}
            exp_annotations:
              summary: The agent on n2 has refused an edit, and would not start again with it.
              description: "`localvol status` gives the line and the key."

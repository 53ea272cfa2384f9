#!/usr/bin/env bats
# localvol.service: what it tells systemd, and that its sandbox lets it work.
# shellcheck disable=SC2016 # scripts for the guest to expand

load lib/guest

status_line_has() { contains "$(unit_show StatusText)" "$1"; }
restarted() { equal "$(unit_show NRestarts)" 1; }

@test "it reports its status, logs with the volume's name, reloads, and listens on loopback unless told otherwise" {
    equal "$(guest systemd-analyze verify --man=no localvol.service 2>&1)" ''
    guest_disk_plug first scsi
    guest_disk_plug second scsi
    unit_select 'serials: [first]'
    unit_start
    pid=$(unit_show MainPID) pv=$(disk_pv first)
    wait_for status_line_has '1 Available'
    wait_for unit_has_logged "$pv" "LOCALVOL_VOLUME=$pv"
    equal "$(guest stat -c %a /var/lib/localvol)" 700

    unit_select 'serials: [first, second]'
    guest systemctl reload localvol
    wait_for status_line_has '2 Available'

    unit_configure <<<'storageClassMap: ['
    not guest systemctl reload localvol
    wait_status '.ready and (.warnings | any(contains("discovery.yaml")))'
    equal "$(unit_show MainPID) $(unit_show ActiveState) $(pv_count)" "$pid active 2"

    # It will not start with a bad configuration, and is not restarted in vain.
    not guest systemctl restart localvol
    equal "$(unit_show ExecMainStatus) $(unit_show ActiveState)" '2 failed'

    unit_select 'serials: [first]'
    unit_start
    wait_for guest curl -fsS http://127.0.0.1:8080/ready
    not guest curl -fsS http://10.0.2.15:8080/ready
    guest_sh 'echo LOCALVOL_LISTEN_ADDRESS=:8080 >>/etc/default/localvol; systemctl restart localvol'
    wait_for guest curl -fsS http://10.0.2.15:8080/ready
}

@test "the watchdog leaves a healthy agent alone, and restarts one that hangs" {
    unit_class 'hostDir: /mnt'
    unit_override WatchdogSec=10 RestartSec=0
    unit_start
    first=$(unit_show WatchdogTimestampMonotonic)
    pinged() { (($(unit_show WatchdogTimestampMonotonic) > first + 10000000)); }
    wait_for pinged
    equal "$(unit_show NRestarts)" 0

    guest kill -STOP "$(unit_show MainPID)"
    wait_for restarted
    wait_ready
    timed_out() { contains "$(guest journalctl --quiet --boot --unit localvol)" 'Watchdog timeout'; }
    wait_for timed_out
}

@test "it starts while the API server is down, and is ready once that is back" {
    guest_disk_plug only scsi
    unit_select 'serials: [only]'
    unit_start
    guest_sh 'systemctl stop api-server.socket api-server.service; systemctl restart localvol'
    wait_status '.ready | not'
    guest systemctl start api-server.socket
    wait_ready
    disk_pv only
}

@test "in its sandbox it sees later mounts and the kubelet's, and undoes all that a tenant did" {
    unit_class 'hostDir: /mnt/disks'
    guest mkdir /mnt/disks
    unit_start
    guest_disk_plug tree scsi
    guest_sh "mkfs.ext4 -q $(guest_disk_link tree); mount --mkdir $(guest_disk_link tree) /mnt/staging
        chmod 2775 /mnt/staging; umount /mnt/staging; mount --mkdir $(guest_disk_link tree) /mnt/disks/tree"
    pv=$(pv_name tree)
    claim_bind "$pv"

    pod=/var/lib/kubelet/pods/1234/volumes/kubernetes.io~local-volume/$pv
    guest_sh "mount --mkdir --bind /mnt/disks/tree $pod; cd $pod; mkdir locked; touch locked/{file,log}; chown -R 1000:1000 .
        chmod 0 locked; chattr +i locked/file locked; chmod 1700 .
        setfattr -n trusted.note -v secret .; setfattr -n user.note -v secret .; chattr +a ."
    claim_delete
    wait_state "$pv" Waiting MountedForPod

    guest_sh "umount $pod; rm -r /var/lib/kubelet"
    wait_new_pv "$pv" "$PV_UID"
    equal "$(guest_sh 'cd /mnt/disks/tree; ls -A; stat -c "%u %g %a" .; getfattr -m - .')" $'lost+found\n0 0 2775'

    # Its mount namespace must not pin a filesystem that the host has let go.
    wait_for guest umount /mnt/disks/tree
    wait_for pv_absent "$pv"
    wait_for guest wipefs --quiet --all "$(guest_disk_link tree)"
}

@test "in its sandbox a cleaner command can use the usual tools" {
    guest_disk_plug fast nvme
    unit_select 'serials: [fast]' \
        'blockCleanerCommand: [sh, -ec, "d=$LOCAL_PV_BLKDEVICE; mkfs.ext4 -qF $d; wipefs -a $d; blkdiscard $d; nvme format --force $d"]'
    unit_start
    pv=$(disk_pv fast)
    tenant_fill "$pv" secret
    claim_delete secret
    wait_new_pv "$pv" "$PV_UID"
    guest_disk_is_zero fast
}

#!/usr/bin/env bats
# The RAID recipe of docs/getting-started/recipes.md.

load lib/guest

make_array() { docs_block getting-started/recipes make-array | guest_sh 'sh -s /dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_member*'; }

@test "the boot script spares a used disk, makes an array that is selected, and finds it again with its data" {
    for name in member1 member2; do
        guest_disk_plug "$name" nvme
        link=$(guest_disk_link "$name")
    done
    guest mkswap --quiet "$link"
    before=$(guest_disk_sum member2)
    not make_array
    equal "$(guest_disk_sum member2)" "$before"
    guest wipefs --all "$link"

    make_array
    docs_block getting-started/recipes array.yaml | unit_configure
    equal "$(guest localvol scan --json | jq -c '[.volumes[] | select(.class) | [.class, .reason]]')" '[["nvme",null]]'

    guest_sh 'echo tenant-secret | dd of=/dev/md/localvol conv=fsync,nocreat status=none; udevadm settle; mdadm --stop /dev/md/localvol'
    make_array
    equal "$(guest_marker /dev/md/localvol)" tenant-secret
}

/* A cloud's network disks, which a guest sees as local NVMe or SCSI. Pure. */
#pragma once

/* For such a disk, a word of its model that the cloud's local disks lack; otherwise NULL. Takes NULL. */
const char *cloud_disk_word(const char *vendor, const char *model);

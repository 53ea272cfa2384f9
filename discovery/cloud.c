#include "discovery/cloud.h"

#include <fnmatch.h>

#include "common/text.h"

static const struct {
    const char *vendor; /* NULL for any */
    const char *model;
    const char *word;
} disks[] = {
    {NULL, "Amazon Elastic Block Store", "Elastic"},
    {NULL, "Alibaba Cloud Elastic Block Storage", "Elastic"},
    {NULL, "nvme_card-pd", "-pd"},
    {NULL, "MSFT NVMe Accelerator*", "Accelerator"},
    {"Google", "PersistentDisk", "Persistent"},
    {"ORACLE", "BlockVolume", "Volume"},
    {"Linode", "Volume", "Volume"},
    {"SCW", "sbs", "sbs"}, /* Scaleway */
    {"SCW", "b_ssd", "b_ssd"},
    {"DO", "Volume", "Volume"}, /* DigitalOcean */
    {"HC", "Volume", "Volume"}, /* Hetzner */
};

const char *cloud_disk_word(const char *vendor, const char *model)
{
    for (size_t i = 0; model && i < ARRAY_SIZE(disks); i++)
        if ((!disks[i].vendor || text_equal(disks[i].vendor, vendor)) &&
            fnmatch(disks[i].model, model, 0) == 0)
            return disks[i].word;
    return NULL;
}

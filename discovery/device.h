/* The node's block devices, from sysfs and, where there is one, udev's database. Opens no device. */
#pragma once

#include "discovery/storage.h"

#define UDEV_RECORDS "/run/udev/data"

typedef enum DeviceType {
    DEVICE_DISK,
    DEVICE_PARTITION,
    DEVICE_LVM,
    DEVICE_MULTIPATH,
    DEVICE_RAID,
    DEVICE_CRYPT,
    DEVICE_LOOP,
    DEVICE_OTHER, /* any other mapping, RAM disks, optical drives; no selector matches it */
    DEVICE_TYPE_COUNT,
} DeviceType;

/* "disk", "part", "lvm", "mpath", "raid", "crypt", "loop", "other" */
extern const char *const device_type_names[DEVICE_TYPE_COUNT];

typedef struct Device {
    char *node;
    dev_t number;
    DeviceType type;
    TextList links;      /* udev's links under /dev */
    TextList properties; /* NAME=value */
    char *stable_link;   /* an existing link that leads to this storage or nowhere after a reboot, and that a
                            tenant cannot influence; NULL if there is none */
    char *model;         /* these three may be NULL; a partition has its disk's */
    char *vendor;
    char *serial;
    uint64_t size;
    uint64_t appeared; /* clock_now() when it was plugged in; 0 if it was there at boot */
    bool rotational;
    bool removable;
    bool read_only;
    bool suspended;
    bool network_backed;
    bool boot_partition;
    bool awaits_udev; /* udev's database is in view and lacks it, so links are still to come */
} Device;

typedef struct DeviceList {
    Device *items;
    size_t count;
} DeviceList;

/* Sorted by node. Loop devices with no file are left out. */
int device_list_read(Host *host, DeviceList *ret, Error *error);
void device_list_clear(DeviceList *list);

/* Adds to Device.links each path that one of `globs` finds in the file system and that leads to the device,
 * so that a selector can go by links that udev did not make, or whose database is out of view. */
void device_list_add_links(DeviceList *list, const TextList *globs);

/* A step of device_list_read(). udev folds odd characters into "_", so disks with different serials can claim
 * one link. It goes to whichever had the last event, so each of them may have seen it lead to itself. */
void device_list_drop_contested_links(DeviceList *list);

#include "agent/model/reasons.h"

#define SETTLE \
    "`localvol release VOLUME --wipe` erases it, and `localvol release VOLUME --keep-data` keeps it"

static const Reason reasons[WHY_COUNT] = {
    [WHY_NO_NODE] = {"NodeMissing", "let the kubelet register the Node, or correct --node-name"},
    [WHY_NO_TOPOLOGY_LABEL] = {"TopologyLabelMissing", "label the Node, or correct topologyKeys"},
    [WHY_API_UNAVAILABLE] = {"ApiUnavailable",
                             "check the API server, and the agent's credentials and permissions"},
    [WHY_STARTING] = {"Starting", "wait until the agent has read this node's PVs"},
    [WHY_STOPPING] = {"Stopping", "start the agent again"},
    [WHY_UPSTREAM_ACTIVE] =
        {"UpstreamActive",
         "stop local-static-provisioner on this node; then wait ten minutes, or restart the agent"},
    [WHY_UNSAFE_CONTAINER] = {"UnsafeContainer", "add the missing mount to the agent's pod"},
    [WHY_LEDGER_UNWRITABLE] = {"LedgerUnwritable", "make room in the state directory, or repair its disk"},

    [WHY_NOT_SELECTED] = {"NotSelected", "link it into a class's hostDir, or match it with a deviceSelector"},
    [WHY_AT_HOST_DIR] = {"MountedAtHostDir", "mount it on a directory inside hostDir instead"},
    [WHY_NODE_NOT_SELECTED] = {"NodeNotSelected", "label the Node, or change the class's nodeSelector"},
    [WHY_TWO_CLASSES] = {"MatchedByTwoClasses", "narrow one of the device selectors"},
    [WHY_BAD_NAME] = {"BadName", "rename it"},
    [WHY_LEFTOVER_LINK] = {"LeftoverLink", "remove the link, or rename it to have the disk offered"},
    [WHY_MODE_MISMATCH] = {"VolumeModeMismatch", "move it to a class with volumeMode Filesystem"},
    [WHY_SAME_STORAGE] = {"SameStorage", "remove one of the two entries"},
    [WHY_INSIDE_VOLUME] = {"InsideVolume", "leave it be: it belongs to that volume"},
    [WHY_OVERLAP] = {"Overlap", "remove one of the two entries, and its PV if it has one"},
    [WHY_PATH_TAKEN] = {"PathTaken", "delete that PV's claim, or give the new storage another name"},
    [WHY_NAME_TAKEN] = {"NameTaken", "run `localvol takeover` with that node's name if the disk has moved "
                                     "here; otherwise delete the other PV, or rename the entry"},
    [WHY_FOREIGN_PV] = {"ForeignVolume", "delete that PV to hand its storage to localvol"},
    [WHY_NO_STORAGE_CLASS] = {"StorageClassMissing", "create the StorageClass"},
    [WHY_CLASS_NOT_MAPPED] = {"ClassNotMapped", "map a guest class to it in storageDriver"},
    [WHY_CLASS_NOT_ALLOWED] = {"ClassNotAllowed", "add it to the allowList of infraStorageClassEnforcement"},
    [WHY_MAPPING_NOT_IN_FORCE] =
        {"MappingNotInForce",
         "check that the controller runs; `localvol status --cluster` shows any refusal"},
    [WHY_NOT_CONFIGURED] =
        {"NotConfigured",
         "configure it again; or, once no claim has it, erase it with `localvol release VOLUME --wipe`"},
    [WHY_CORDONED] = {"Cordoned", "`localvol uncordon VOLUME` offers it again"},
    [WHY_DISK_FAILING] = {"DiskFailing",
                          "move any data off the disk, `localvol retire DISK` and replace it; or "
                          "`localvol uncordon DISK` overrides the verdict"},
    [WHY_HOLDS_DATA] = {"HoldsData", "`localvol retire VOLUME --wipe` erases it"},
    [WHY_USED_ELSEWHERE] =
        {"UsedElsewhere", "put the disk back, or run `localvol takeover` with that node's name; or " SETTLE},

    [WHY_FOREIGN_POOL] = {"ForeignPool",
                          "run `localvol takeover` with its former node's name, to give each claim its data; "
                          "or, if nothing else uses it, `localvol release VOLUME --keep-data` takes it over "
                          "with its volumes held, and `localvol release VOLUME --wipe` erases it"},
    [WHY_COPIED_POOL] = {"CopiedPool", "if its pool is a whole and current copy, `localvol release POOL "
                                       "--keep-data` takes it for the old one"},
    [WHY_POOL_UNSUITABLE] = {"UnsuitableForPool", "give the class a whole disk, or a filesystem of its own"},
    [WHY_QUOTAS_OFF] = {"QuotasOff",
                        "mount XFS with prjquota, or ext4 with prjquota after `tune2fs -O project,quota`; "
                        "or set quota: false on the class"},
    [WHY_POOL_ALTERED] = {"PoolAltered", "undo that change; until then no volume is made or freed there"},
    [WHY_POOL_OCCUPIED] = {"PoolOccupied", "follow the remedy of that volume"},
    [WHY_POOL_FAILED] = {"PoolFailed", "the agent keeps trying; check the disk"},
    [WHY_TOOL_MISSING] = {"ToolMissing", "install lvm2, or the kernel's device-mapper modules"},
    [WHY_DISK_MISSING] = {"DiskMissing",
                          "bring the disk back; if it is gone for good, delete the claims that it "
                          "had a part of, and run `localvol forget VOLUME`"},
    [WHY_POOL_INCOMPLETE] = {"PoolIncomplete", "bring the missing disk back, or forget it; a degraded mirror "
                                               "first needs a disk with room"},
    [WHY_MOVING] = {"Moving", "wait; `localvol uncordon VOLUME` calls it off"},
    [WHY_MOVE_DELAYED] = {"MoveDelayed", "the agent keeps trying; add a disk if room is lacking"},
    [WHY_MOVE_FAILED] = {"MoveFailed", "copy what can be read to new claims and delete the old ones; or "
                                       "`localvol uncordon VOLUME` and retire it again"},
    [WHY_IN_FOREIGN_GROUP] = {"InForeignGroup",
                              "move any other volumes off it with `pvmove`, and take it out of "
                              "its group with `vgreduce`"},
    [WHY_DEGRADED] = {"Degraded", "it is rebuilt by itself once its disk returns, or another has room"},
    [WHY_THIN_POOL_FILLING] = {"ThinPoolFilling", "add a disk, or delete snapshots or claims"},
    [WHY_THIN_POOL_FULL] =
        {"ThinPoolFull",
         "add a disk, or delete snapshots or claims; if it is not full, the kernel's log has the cause"},
    [WHY_MKFS_FAILED] = {"MkfsFailed", "correct mkfsOptions, or install that mkfs; the agent keeps trying"},
    [WHY_LIMITS_NOT_APPLIED] = {"LimitsNotApplied",
                                "give the node cgroup v2 with the io controller, or remove "
                                "the limits"},

    [WHY_CANNOT_ENCRYPT] = {"CannotEncrypt",
                            "link its block device in its place, or move it to a class without encryption"},
    [WHY_KEY_MISSING] = {"KeyMissing", "put the key back; if it is gone for good, so is the data: delete its "
                                       "claim, if it has one, and run `localvol release VOLUME --wipe`"},
    [WHY_KEY_REJECTED] = {"KeyRejected",
                          "put the right key back, or add the master key that wrapped it to masterKeyFile"},
    [WHY_UNSAFE_KEY_DIRECTORY] = {"UnsafeKeyDirectory",
                                  "move the keys to a lasting directory on another disk, or wrap them by a "
                                  "masterKeyFile that is elsewhere"},
    [WHY_ENCRYPTION_FAILED] = {"EncryptionFailed",
                               "the agent keeps trying; check that the node has libcryptsetup and dm-crypt, "
                               "and restore a damaged header"},
    [WHY_EPHEMERAL_DATA_LOST] = {"EphemeralDataLost",
                                 "use encryption: PerVolume for data that is to outlast a reboot"},

    [WHY_API_ERROR] = {"ApiError", "the agent keeps trying; check its permissions and any admission policy"},
    [WHY_PATCH_FAILED] = {"PatchFailed", "correct that patch, or narrow its resourceName"},
    [WHY_BOOTING] = {"Booting", "wait for udev and the mounts"},
    [WHY_STORAGE_MISSING] = {"StorageMissing", "bring the storage back; if it is gone for good, delete its "
                                               "claim, if it has one, and run `localvol forget VOLUME`"},
    [WHY_SPARE_MISSING] = {"SpareMissing",
                           "bring the disk back, or run `localvol forget VOLUME` if it is gone for good"},
    [WHY_STORAGE_REPLACED] = {"StorageReplaced",
                              "make the path lead to the original storage again; or delete the claim, if it "
                              "has one, and run `localvol forget VOLUME`"},
    [WHY_STORAGE_MOVED] = {"StorageMoved", "make the PV's path lead to the storage again"},
    [WHY_IDENTITY_IN_DOUBT] = {"IdentityInDoubt",
                               "check that it is the same storage; once it is released, " SETTLE},
    [WHY_LABELLED_ELSEWHERE] = {"LabelledForAnotherNode",
                                "if the disk has moved here, run `localvol takeover` with that node's name; "
                                "otherwise remove the PV's localvol.io/node label"},
    [WHY_TAKEOVER] = {"TakeoverPending", "run `localvol takeover` again; it shows the next step"},
    [WHY_NODE_RELABELLED] = {"NodeRelabelled", "give the Node its former labels back"},
    [WHY_OTHER_DATA] = {"OtherData",
                        "find out whose data it is; `localvol release VOLUME --keep-data` lets it be "
                        "used as it is, and once the claim is deleted `--wipe` erases it"},
    [WHY_OTHER_WRITER] = {"OtherWriter", "find out whose data it is; once the PV is released, " SETTLE},
    [WHY_RETAINED] = {"Retained", SETTLE},
    [WHY_PV_FAILED] = {"VolumeFailed", SETTLE},
    [WHY_UNTRUSTED_RELEASE] = {"ReleasedBeforeAdoption", SETTLE},
    [WHY_FINALIZER] = {"Finalizer", "wait for the finalizer's owner, or remove the finalizer"},
    [WHY_UPSTREAM_JOB] = {"UpstreamJob", "wait for the Job to end, or delete it"},
    [WHY_WIPE_DELAYED] = {"WipeDelayed", "wait; `localvol release VOLUME --keep-data --claim CLAIM` undoes "
                                         "the deletion, and `localvol release VOLUME --wipe` ends the wait"},
    [WHY_WIPE_FAILED] = {"WipeFailed", "the agent keeps trying; check the disk and the class's cleaner"},
    [WHY_WIPE_STALLED] = {"WipeStalled",
                          "thaw a frozen filesystem with `fsfreeze --unfreeze`, or look for disk "
                          "errors in the kernel log; the wipe then goes on"},
    [WHY_WIPE_INTERRUPTED] = {"WipeInterrupted", "do not rely on the data that is left"},
    [WHY_ERASURE_UNRECORDED] =
        {"ErasureUnrecorded", "make room in the state directory, or repair its disk; the agent keeps trying"},
};

const Reason *why_reason(Why why)
{
    return &reasons[why];
}

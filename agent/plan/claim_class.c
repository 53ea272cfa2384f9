#include "agent/plan/claim_class.h"

#include <stdarg.h>
#include <stdio.h>

#include "agent/plan/exposure.h"

void refusal_set(Refusal *refusal, const char *reason, bool lasting, const char *format, ...)
{
    *refusal = (Refusal){.reason = reason, .lasting = lasting};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->message, sizeof refusal->message, format, arguments);
    va_end(arguments);
}

uint64_t claim_volume_size(const Claim *claim, const ClassConfig *class, const StorageClass *storage_class)
{
    /* The kubelet runs mkfs with its defaults, and that refuses less, or makes ext2 for ext3. */
    static const struct {
        const char *fs_type;
        uint64_t mebibytes;
    } minimums[] = {{"xfs", 300}, {"btrfs", 109}, {"f2fs", 64}, {"ext3", 8}};

    bool formatted = claim->mode == VOLUME_MODE_FILESYSTEM && class_has_pool_of(class, STORAGE_DEVICE) &&
                     !claim_wants_copy(claim);
    uint64_t least = 0;
    for (size_t i = 0; formatted && i < ARRAY_SIZE(minimums); i++)
        if (text_equal(class_fs_type(class, storage_class), minimums[i].fs_type))
            least = minimums[i].mebibytes << 20;
    return pool_round(claim->size > least ? claim->size : least) + class_overhead(class);
}

static bool takes_mkfs_options(const Claim *claim, const ClassConfig *class,
                               const StorageClass *storage_class)
{
    return claim->mode == VOLUME_MODE_FILESYSTEM && class->mkfs_options.count > 0 &&
           text_equal(class_fs_type(class, storage_class), class->fs_type);
}

bool claim_needs_mkfs(const Claim *claim, const ClassConfig *class, const StorageClass *storage_class)
{
    if (class_is_thin(class))
        return claim->mode == VOLUME_MODE_FILESYSTEM && !claim_wants_copy(claim);
    return takes_mkfs_options(claim, class, storage_class);
}

char *claim_idle_parameters(const Claim *claim, const ClassConfig *class, const StorageClass *storage_class)
{
    _cleanup_(buffer_clear) Buffer causes = {0};
    const TextList *unknown = &storage_class->unknown_parameters;
    for (size_t i = 0; i < unknown->count; i++)
        buffer_printf(&causes, "%s\"%.100s\"", i > 0 ? ", " : "; localvol does not know ", unknown->items[i]);
    if (io_limits_are_set(&storage_class->io_limits) && !class->pool->limits_io)
        buffer_printf(&causes, "; limits on IOPS and bandwidth need provisioning: LVM or Thin");
    if (storage_class->fs_type && class_has_pool_of(class, STORAGE_TREE))
        buffer_printf(&causes,
                      "; a directory has its pool's filesystem, whatever " PARAMETER_FS_TYPE " says");
    if (claim->mode == VOLUME_MODE_FILESYSTEM && class->mkfs_options.count > 0 &&
        !takes_mkfs_options(claim, class, storage_class))
        buffer_printf(&causes, "; the class's mkfsOptions are for %s, not for %s", class->fs_type,
                      storage_class->fs_type);
    return causes.data
               ? xasprintf("the volume is made without some of what the StorageClass %s asks for:%.1500s",
                           storage_class->meta.name, causes.data + 1)
               : NULL;
}

bool config_is_dynamic(const Config *config)
{
    for (size_t i = 0; i < config->class_count; i++)
        if (config->classes[i].pool)
            return true;
    return false;
}

const ClassConfig *class_resolve(const Config *config, const StorageClass *storage_class, Refusal *ret)
{
    const ClassConfig *class = config_find_class(config, storage_class->infra_class);
    *ret = (Refusal){0};

    if (!storage_class->waits_for_consumer)
        refusal_set(ret, REASON_FAILED, true,
                    "the StorageClass %s needs volumeBindingMode WaitForFirstConsumer",
                    storage_class->meta.name);
    else if (storage_class->parameter_error)
        refusal_set(ret, REASON_FAILED, true, "the StorageClass %s has a bad parameter %s",
                    storage_class->meta.name, storage_class->parameter_error);
    else if (!class)
        refusal_set(ret, REASON_FAILED, false, "this node's storageClassMap has no class %s",
                    storage_class->infra_class);
    else if (!class_is_allowed(config, storage_class, class->name))
        refusal_set(
            ret, REASON_FAILED, true,
            "the StorageClass %s may not draw on the infra class %s; see infraStorageClassEnforcement",
            storage_class->meta.name, class->name);
    else if (!class->pool)
        refusal_set(ret, REASON_FAILED, true,
                    "the class %s is static; set its provisioning to LVM, Thin, Partition or Directory",
                    class->name);
    else if (class_is_thin(class) && !thin_serves_fs_type(storage_class->fs_type))
        refusal_set(ret, REASON_FAILED, true,
                    "the StorageClass %s asks for %s, but a thin volume takes " THIN_FS_TYPES,
                    storage_class->meta.name, storage_class->fs_type);
    return ret->reason ? NULL : class;
}

const char *claim_obstacle(const Claim *claim, const ClassConfig *class)
{
    const struct {
        bool applies;
        const char *message;
    } faults[] = {
        {claim->mode == VOLUME_MODE_BLOCK && class_has_pool_of(class, STORAGE_TREE),
         "a Directory class cannot serve volumeMode Block"},
        {claim->access_modes & (ACCESS_READ_ONLY_MANY | ACCESS_READ_WRITE_MANY),
         "accessModes must be ReadWriteOnce or ReadWriteOncePod"},
        {claim->source_kind != SOURCE_NONE && !class_is_thin(class),
         "a new volume is always empty, so a dataSource is not supported; copies need provisioning: Thin"},
        {claim->source_kind == SOURCE_POPULATOR,
         "its dataSource is neither a claim nor a VolumeSnapshot, so it is left to a volume populator"},
        {claim->source_kind == SOURCE_ELSEWHERE,
         "a copy is made only of a claim or a snapshot in its own namespace"},
        {claim->has_selector, "a selector picks among existing PVs, so none can be made for it"},
        {claim->has_attributes_class, "volumeAttributesClassName is not supported"},
        {!pool_id_is_valid(claim->meta.uid), "its UID is not a UUID"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        if (faults[i].applies)
            return faults[i].message;
    return NULL;
}

const ClassConfig *claim_resolve(const Config *config, const StorageClass *storage_class, const Claim *claim,
                                 Refusal *ret)
{
    const ClassConfig *class = class_resolve(config, storage_class, ret);
    const char *obstacle = class ? claim_obstacle(claim, class) : NULL;
    if (obstacle)
        refusal_set(ret, REASON_FAILED, true, "%s", obstacle);
    return obstacle ? NULL : class;
}

#include "csi/access.h"

#include <fnmatch.h>
#include <libmount.h>
#include <string.h>
#include <sys/mount.h>

#include "pool/layout.h"

/* mount(2) silently cuts its data at a page. */
#define OPTIONS_LIMIT 4000

/* They would change what is mounted or where, bring in another device, or ask for a helper. */
static const char *const refused_options[] = {
    "bind",         "rbind",     "move",     "remount",     "shared",      "rshared",  "slave",
    "rslave",       "private",   "rprivate", "unbindable",  "runbindable", "loop",     "offset",
    "source",       "sizelimit", "helper",   "uhelper",     "encryption",  "verity.*", "[xX]-*",
    "journal_path", "logdev",    "rtdev",    "journal_dev",
};

/* Quotes hide nothing here, since the kernel splits at each comma too. A value may be secret, so no message
 * has one. */
static GrpcStatus check_options(const char *options, Error *error)
{
    size_t quotes = 0;
    for (const char *at = options; *at; at++)
        quotes += *at == '"';
    if (quotes % 2 == 1)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "a mount option has a quote that is not closed");

    _cleanup_(text_list_clear) TextList names = text_split(options, ",");
    for (size_t i = 0; i < names.count; i++) {
        char *name = names.items[i];
        name[strcspn(name, "=")] = '\0';
        if (!*name)
            return grpc_say(error, GRPC_INVALID_ARGUMENT, "a mount option has no name");
        for (size_t j = 0; j < ARRAY_SIZE(refused_options); j++)
            if (fnmatch(refused_options[j], name, 0) == 0)
                return grpc_say(error, GRPC_INVALID_ARGUMENT,
                                "the mount option %.100s would change what is mounted, or where; remove it "
                                "from mountOptions",
                                name);
    }
    return GRPC_OK;
}

static GrpcStatus parse_mount(const Csi__VolumeCapability__Mount *mount, VolumeAccess *access, Error *error)
{
    access->fs_type = *mount->fs_type ? mount->fs_type : THIN_DEFAULT_FS_TYPE;
    if (!thin_serves_fs_type(access->fs_type))
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "a thin volume has " THIN_FS_TYPES ", not \"%.100s\"",
                        access->fs_type);

    /* A copy has the UUID of its origin. */
    _cleanup_(buffer_clear) Buffer options = {0};
    buffer_printf(&options, "%s", text_equal(access->fs_type, "xfs") ? "rw,nouuid" : "rw");
    for (size_t i = 0; i < mount->n_mount_flags; i++)
        if (*mount->mount_flags[i])
            buffer_printf(&options, ",%s", mount->mount_flags[i]);
    if (options.length > OPTIONS_LIMIT)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "the mount options exceed %d bytes", OPTIONS_LIMIT);
    GrpcStatus status = check_options(options.data, error);
    if (status)
        return status;

    _cleanup_free_ char *generic = NULL;
    if (mnt_split_optstr(options.data, NULL, &generic, &access->data, 0, 0) < 0 ||
        mnt_optstr_get_flags(generic, &access->flags, mnt_get_builtin_optmap(MNT_LINUX_MAP)) < 0)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "the mount options cannot be parsed");
    return GRPC_OK;
}

GrpcStatus volume_access_parse(const Csi__VolumeCapability *capability, VolumeAccess *access, Error *error)
{
    if (!capability || !capability->block == !capability->mount)
        return grpc_say(error, GRPC_INVALID_ARGUMENT,
                        "the request must ask for either a block device or a mount");

    /* A mode for many nodes does no harm: the PV's affinity keeps all of its pods on this one. */
    Csi__Access__Mode mode =
        capability->access_mode ? capability->access_mode->mode : CSI__ACCESS__MODE__UNKNOWN;
    if (mode < CSI__ACCESS__MODE__SINGLE_NODE_WRITER || mode > CSI__ACCESS__MODE__SINGLE_NODE_MULTI_WRITER)
        return grpc_say(error, GRPC_INVALID_ARGUMENT, "the request has no access mode that localvol knows");

    GrpcStatus status = capability->mount ? parse_mount(capability->mount, access, error) : GRPC_OK;
    if (mode == CSI__ACCESS__MODE__SINGLE_NODE_READER_ONLY ||
        mode == CSI__ACCESS__MODE__MULTI_NODE_READER_ONLY)
        access->flags |= MS_RDONLY;
    access->single_pod = mode == CSI__ACCESS__MODE__SINGLE_NODE_SINGLE_WRITER;
    return status;
}

void volume_access_clear(VolumeAccess *access)
{
    free(access->data);
    *access = (VolumeAccess){0};
}

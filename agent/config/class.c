/* The keys of a class in storageClassMap. */
#include <string.h>

#include "agent/config/config.h"
#include "agent/config/names.h"
#include "agent/config/sections.h"
#include "agent/config/vital.h"

#define DEFAULT_PASSES 3 /* as in the table */
#define MAX_PASSES 100
#define MAX_MIN_VOLUMES 1000000
#define MAX_OVERCOMMIT 100

const char *const volume_mode_names[2] = {
    [VOLUME_MODE_FILESYSTEM] = "Filesystem", [VOLUME_MODE_BLOCK] = "Block"};

const char *const volume_access_modes[4] = {"ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany",
                                            "ReadWriteOncePod"};

static const char *const spread_names[] = {
    [SPREAD_LINEAR] = "Linear", [SPREAD_STRIPE] = "Stripe", [SPREAD_MIRROR] = "Mirror"};
static const char *const fallback_names[] = {[FALLBACK_ALLOW] = "Allow", [FALLBACK_REFUSE] = "Refuse"};
static const char *const verify_names[] = {[VERIFY_SAMPLE] = "Sample", [VERIFY_FULL] = "Full"};
static const char *const failing_disk_names[] = {
    [FAILING_DISK_WITHDRAW] = "Withdraw", [FAILING_DISK_WARN] = "Warn"};
static const char *const existing_data_names[] = {
    [EXISTING_DATA_HOLD] = "Hold", [EXISTING_DATA_OFFER] = "Offer", [EXISTING_DATA_WIPE] = "Wipe"};

/* The scripts in the image of sig-storage-local-static-provisioner, which built-in methods replace. */
typedef struct Script {
    const char *path;
    WipeMethod method;
    bool takes_passes;
} Script;

static const Script scripts[] = {
    {"/scripts/quick_reset.sh", WIPE_QUICK_RESET, false},
    {"/scripts/blkdiscard.sh", WIPE_DISCARD, false},
    {"/scripts/dd_zero.sh", WIPE_ZERO, true},
    {"/scripts/shred.sh", WIPE_SHRED, true},
};

static const Script *find_script(const char *path)
{
    for (size_t i = 0; i < ARRAY_SIZE(scripts); i++)
        if (text_equal(scripts[i].path, path))
            return &scripts[i];
    return NULL;
}

static int read_script(const Reader *reader, const Script *script, const YamlNode *words, size_t count,
                       WipePolicy *policy)
{
    /* Upstream's scripts ignore the rest too, so a configuration that has more must still load. */
    if (count > (script->takes_passes ? 2 : 1))
        reader_warn(reader, &words[count - 1], "%s takes %s; the rest is ignored", script->path,
                    script->takes_passes ? "only a number of passes" : "no arguments");
    policy->method = script->method;
    if (count == 1 || !script->takes_passes)
        return 0;

    uint64_t passes = 0;
    int r = field_read_count(reader, &words[1], 0, MAX_PASSES, &passes);
    if (passes == 0)
        policy->method = WIPE_ZERO;
    if (policy->method == WIPE_SHRED)
        policy->shred_passes = (unsigned)passes;
    return r;
}

static const char *check_program(const char *text)
{
    if (strpbrk(text, " \t\n"))
        return "holds a space, but no shell splits it; write a list such as [/bin/wipe, --fast]";
    if (!text[0] || (text[0] != '/' && strchr(text, '/')))
        return "is neither an absolute path nor the name of a program";
    return NULL;
}

static int read_command(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    WipePolicy *policy = slot;
    size_t count;
    const YamlNode *words = field_items(node, &count);
    _cleanup_free_ char *program = NULL;
    int r = field_read_text(reader, check_program, &words[0], &program);
    if (r < 0)
        return r;

    const Script *script = find_script(program);
    if (script)
        return read_script(reader, script, words, count, policy);

    policy->method = WIPE_COMMAND;
    text_list_add(&policy->command, program);
    for (size_t i = 1; r >= 0 && i < count; i++) {
        const char *argument = "";
        r = yaml_as_text(&words[i], &argument, reader->error);
        text_list_add(&policy->command, argument);
    }
    return r;
}

static json_t *write_command(const Field *field, const void *slot)
{
    const WipePolicy *policy = slot;
    /* `wipe` has no name for this method. */
    if (policy->method == WIPE_QUICK_RESET)
        return json_pack("[s]", scripts[0].path);
    return field_write_list(field, &policy->command);
}

static void clear_command(const Field *field, void *slot)
{
    wipe_policy_clear(slot);
}

static int split_patterns(const Reader *reader, const YamlNode *node, TextList *patterns)
{
    _cleanup_free_ char *text = NULL;
    int r = field_read_text(reader, NULL, node, &text);
    for (char *rest = text; r >= 0 && rest;) {
        _cleanup_free_ char *pattern = field_trim(strsep(&rest, ","));
        if (!pattern[0])
            continue;
        const char *fault =
            strchr(pattern, '/') ? "holds a /, which no entry's name does" : check_glob(pattern);
        if (fault)
            return yaml_error(node, reader->error, "\"%.200s\" %s", pattern, fault);
        text_list_add(patterns, pattern);
    }
    return r;
}

static int read_patterns(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    TextList *patterns = slot;
    size_t count;
    const YamlNode *items = field_items(node, &count);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = split_patterns(reader, &items[i], patterns);
    if (r >= 0 && patterns->count == 0)
        return yaml_error(node, reader->error, "holds no pattern; write \"*\" to match everything");
    return r;
}

static json_t *write_patterns(const Field *field, const void *slot)
{
    const TextList *patterns = slot;
    _cleanup_(buffer_clear) Buffer text = {0};
    for (size_t i = 0; i < patterns->count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? "," : "", patterns->items[i]);
    return json_string(text.data);
}

/* These six take the whole class, since the keys mean nothing to most. */
static int read_quota(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    ClassConfig *class = slot;
    return yaml_as_bool(node, &class->quota, reader->error);
}

static json_t *write_quota(const Field *field, const void *slot)
{
    const ClassConfig *class = slot;
    return class_has_pool_of(class, STORAGE_TREE) ? json_boolean(class->quota) : NULL;
}

static int read_layout(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    ClassConfig *class = slot;
    int index = field_read_choice(reader, field, node);
    class->spread = index < 0 ? SPREAD_LINEAR : (Spread)index;
    return index < 0 ? index : 0;
}

static json_t *write_layout(const Field *field, const void *slot)
{
    const ClassConfig *class = slot;
    return class_spans_disks(class) ? json_string(spread_names[class->spread]) : NULL;
}

static int read_overcommit(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    ClassConfig *class = slot;
    _cleanup_free_ char *text = NULL;
    int r = field_read_text(reader, NULL, node, &text);
    if (r < 0)
        return r;
    char *end;
    double ratio = strtod(text, &end);
    if (*end || text[strspn(text, "0123456789.")] || ratio < 1 || ratio > MAX_OVERCOMMIT)
        return yaml_error(node, reader->error, "\"%.80s\" is not a ratio from 1 to %d, such as 1.5", text,
                          MAX_OVERCOMMIT);
    class->overcommit = (unsigned)(ratio * OVERCOMMIT_NONE + 1e-6);
    return 0;
}

static json_t *write_overcommit(const Field *field, const void *slot)
{
    const ClassConfig *class = slot;
    if (!class_is_thin(class))
        return NULL;
    return class->overcommit % OVERCOMMIT_NONE == 0 ? json_integer(class->overcommit / OVERCOMMIT_NONE)
                                                    : json_real((double)class->overcommit / OVERCOMMIT_NONE);
}

static int read_provisioning(const Reader *reader, const Field *field, const YamlNode *node, void *slot)
{
    _cleanup_free_ const char **names = NULL;
    size_t count = 0;
    *ARRAY_APPEND(names, count) = field->fallback;
    for (const PoolKind *const *kind = pool_kinds; *kind; kind++)
        *ARRAY_APPEND(names, count) = (*kind)->name;

    int index = field_read_choice(reader, &(Field){.names = names, .name_count = count}, node);
    *(const PoolKind **)slot = index > 0 ? pool_kinds[index - 1] : NULL;
    return index < 0 ? index : 0;
}

static json_t *write_provisioning(const Field *field, const void *slot)
{
    const PoolKind *const *kind = slot;
    return json_string(*kind ? (*kind)->name : field->fallback);
}

static const FieldType field_provisioning = {read_provisioning, write_provisioning, NULL};
static const FieldType field_quota = {read_quota, write_quota, NULL};
static const FieldType field_layout = {read_layout, write_layout, NULL};
static const FieldType field_overcommit = {read_overcommit, write_overcommit, NULL};
static const FieldType field_command = {read_command, write_command, clear_command};
static const FieldType field_patterns = {read_patterns, write_patterns, field_clear_list};

#define AT(member) FIELD_AT(ClassConfig, member)

static const Field fields[] = {
    {"hostDir", &field_path, AT(host_dir), .check = check_directory},
    {"mountDir", &field_path, AT(mount_dir), .check = check_directory},
    {"namePattern", &field_patterns, AT(name_patterns), .fallback = "*", .if_blank = "every name matches"},
    {"deviceSelector", &field_object, AT(device_selector), .never_empty = true,
     .schema = &device_selector_schema},
    {"nodeSelector", &field_labels, AT(node_selector), .check = check_label_key,
     .if_blank = "the class applies on every node"},
    {"provisioning", &field_provisioning, AT(pool), .fallback = "Static",
     .if_blank = "each entry or disk is offered whole"},
    {"quota", &field_quota, .fallback = "true"},
    {"volumeGroup", &field_text, AT(volume_group), .never_empty = true, .check = check_volume_group},
    {"layout", &field_layout, .fallback = "Linear", FIELD_NAMES(spread_names),
     .if_blank = "each volume has one copy"},
    {"overcommit", &field_overcommit, .fallback = "1"},
    {"ioLimits", &field_object, AT(io_limits), .schema = &io_limits_schema},
    {"volumeMode", &field_choice, AT(volume_mode), .fallback = "Filesystem", FIELD_NAMES(volume_mode_names)},
    {"fsType", &field_text, AT(fs_type), .check = check_fs_type},
    {"mkfsOptions", &field_list, AT(mkfs_options), .check = check_argument},
    {"accessMode", &field_choice_text, AT(access_mode), .fallback = "ReadWriteOnce",
     FIELD_NAMES(volume_access_modes)},
    {"selector", &field_selector_terms, AT(selector), .schema = &selector_term_schema},
    {"labels", &field_labels, AT(labels), .check = check_pv_label_key},
    {"onExistingData", &field_choice, AT(on_existing_data), .fallback = "Hold",
     FIELD_NAMES(existing_data_names)},
    {"onFailingDisk", &field_choice, AT(on_failing_disk), .fallback = "Withdraw",
     FIELD_NAMES(failing_disk_names)},
    {"encryption", &field_choice, AT(encryption), .fallback = "None", FIELD_NAMES(encryption_names),
     .vital = true, FIELD_STEMS("crypt", "encript", "luks")},
    {"allowDiscards", &field_mark, AT(allow_discards)},
    {"default", &field_mark, AT(is_default)},
    {"minVolumes", &field_count, AT(min_volumes), .max = MAX_MIN_VOLUMES},
    {"wipe", &field_choice, AT(wipe.method), .fallback = "Zero", .names = wipe_method_names,
     .name_count = WIPE_FORMAT + 1},
    {"wipeFallback", &field_choice, AT(wipe.fallback), .fallback = "Allow", FIELD_NAMES(fallback_names),
     .vital = true, FIELD_STEMS("fallback")},
    {"verify", &field_choice, AT(wipe.verify), .fallback = "Sample", FIELD_NAMES(verify_names)},
    {"shredPasses", &field_count, AT(wipe.shred_passes), .fallback = "3", .min = 1, .max = MAX_PASSES},
    /* After wipe and shredPasses, whose defaults it overrides. */
    {"blockCleanerCommand", &field_command, AT(wipe), .never_empty = true},
    {"blockCleanerTimeout", &field_duration, AT(wipe.command_timeout_usec)},
    {"wipeDelay", &field_duration, AT(wipe_delay_usec)},
    {"wipeRateLimit", &field_rate, AT(wipe.rate_limit), .fallback = "0", .inherits = true},
    {"deactivateTenantMappings", &field_bool, AT(wipe.deactivate_mappings), .inherits = true},
};

static int finish_source(const Reader *reader, const YamlNode *map, ClassConfig *class)
{
    if (!class->host_dir && !class_selects_devices(class))
        return yaml_error(map, reader->error, "a class needs hostDir or deviceSelector%s",
                          class_spans_disks(class) ? " or volumeGroup" : "");
    if (class->device_selector && class->volume_group)
        return yaml_error(
            yaml_get(map, "volumeGroup"), reader->error,
            "conflicts with deviceSelector, whose disks join a group of localvol's own; keep one");
    if (!class->host_dir && class->mount_dir)
        return yaml_error(yaml_get(map, "mountDir"), reader->error,
                          "needs hostDir, the same place on the host");
    if (!class->mount_dir)
        class->mount_dir = xstrdup(class->host_dir);

    /* The effective configuration has "*" in every class, and must load again. */
    if (class_selects_devices(class) && !text_list_contains(&class->name_patterns, "*"))
        return yaml_error(yaml_get(map, "namePattern"), reader->error,
                          "does not narrow a deviceSelector; put the patterns in its paths");
    return 0;
}

static int finish_wipe(const Reader *reader, const YamlNode *map, WipePolicy *policy)
{
    const YamlNode *command = yaml_get(map, "blockCleanerCommand");
    const YamlNode *method = schema_given(map, "wipe");
    if (command && method)
        return yaml_error(method, reader->error, "conflicts with blockCleanerCommand on line %zu; keep one",
                          command->line);

    const YamlNode *passes = schema_given(map, "shredPasses");
    if (passes && command && command->child_count > 1 && policy->method == WIPE_SHRED)
        return yaml_error(passes, reader->error,
                          "conflicts with the passes in blockCleanerCommand; keep one");
    /* The effective configuration has the default in every class, and must load without a warning. */
    if (passes && policy->method != WIPE_SHRED && policy->shred_passes != DEFAULT_PASSES)
        reader_warn(reader, passes, "has no effect without wipe: Shred");
    if (policy->command_timeout_usec > 0 && policy->method != WIPE_COMMAND) {
        reader_warn(reader, yaml_get(map, "blockCleanerTimeout"),
                    "ignored: built-in methods have no time limit");
        policy->command_timeout_usec = 0;
    }
    return 0;
}

static int finish_provisioning(const Reader *reader, const YamlNode *map, const ClassConfig *class)
{
    bool on_disks = class_has_pool_of(class, STORAGE_DEVICE);
    bool on_filesystem = class_has_pool_of(class, STORAGE_TREE);
    WipeMethod method = class->wipe.method;
    const struct {
        bool applies;
        const char *message;
    } faults[] = {
        {on_disks && !class_selects_devices(class), "needs a deviceSelector to find its disks"},
        {class_is_thin(class) && method != WIPE_ZERO,
         "discards a released volume, since writing over it would fill the pool; leave out wipe"},
        {class_is_thin(class) && !thin_serves_fs_type(class->fs_type), "takes the fsType " THIN_FS_TYPES},
        {on_disks && method != WIPE_ZERO && method != WIPE_SHRED,
         "gives space back only once it reads as zeros; use wipe: Zero or Shred"},
        {on_filesystem && class->device_selector, "takes a hostDir, and no deviceSelector"},
        {on_filesystem && class->volume_mode == VOLUME_MODE_BLOCK, "cannot serve volumeMode Block"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        if (faults[i].applies)
            return yaml_error(yaml_get(map, "provisioning"), reader->error, "%s %s", class->pool->name,
                              faults[i].message);
    if (class->pool && class->selector)
        return yaml_error(yaml_get(map, "provisioning"), reader->error,
                          "a pool belongs to one node, so it takes no selector");
    if (!on_filesystem && schema_given(map, "quota"))
        reader_warn(reader, yaml_get(map, "quota"), "has no effect without provisioning: Directory");
    return 0;
}

/* Passing over one of these would leave volumes without a protection that was asked for. */
static int finish_pool_keys(const Reader *reader, const YamlNode *map, const ClassConfig *class)
{
    bool formats = class->mkfs_options.count > 0;
    const struct {
        bool applies;
        const char *key;
        const char *message;
    } faults[] = {
        {class->volume_group && !class_spans_disks(class), "volumeGroup", "needs provisioning: LVM or Thin"},
        {class->spread != SPREAD_LINEAR && !class_spans_disks(class), "layout",
         "needs provisioning: LVM or Thin"},
        {class->io_limits && !(class->pool && class->pool->limits_io), "ioLimits",
         "needs provisioning: LVM or Thin"},
        {class->overcommit != OVERCOMMIT_NONE && !class_is_thin(class), "overcommit",
         "needs provisioning: Thin"},
        {formats && !class_has_pool_of(class, STORAGE_DEVICE), "mkfsOptions",
         "needs provisioning: LVM, Thin or Partition"},
        {formats && !class->fs_type, "mkfsOptions", "needs the fsType that they are for"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        if (faults[i].applies)
            return yaml_error(yaml_get(map, faults[i].key), reader->error, "%s", faults[i].message);
    return 0;
}

/* These maps take any key, so one that is indented too far would vanish in them. */
static int finish_labels(const Reader *reader, const YamlNode *map, const ClassConfig *class)
{
    const YamlNode *const places[] = {yaml_get(map, "labels"), yaml_get(map, "nodeSelector"),
                                      yaml_get(yaml_get(map, "deviceSelector"), "udev"),
                                      yaml_get(reader->root, "labelsForPV")};
    int r = 0;
    for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(places); i++)
        r = vital_check_labels(reader, places[i], &class_schema, class);
    return r;
}

static int finish(const Reader *reader, const YamlNode *map, void *object)
{
    ClassConfig *class = object;
    if (class->fs_type && class->volume_mode == VOLUME_MODE_BLOCK) {
        reader_warn(reader, yaml_get(map, "fsType"), "ignored: a Block volume has no filesystem");
        text_set(&class->fs_type, NULL);
    }
    int r = finish_pool_keys(reader, map, class);
    if (r >= 0)
        r = finish_source(reader, map, class);
    if (r >= 0)
        r = finish_wipe(reader, map, &class->wipe);
    if (r >= 0)
        r = finish_provisioning(reader, map, class);
    if (r >= 0)
        r = finish_labels(reader, map, class);
    return r < 0 ? r : encryption_check_class(reader, map, class);
}

const Schema class_schema = {SCHEMA_OF(ClassConfig, fields), .place = "in a class", .finish = finish};

/* Which classes can be encrypted, and where keys may lie. */
#include "agent/config/sections.h"
#include "agent/config/source.h"

int encryption_check_class(const Reader *reader, const YamlNode *map, const ClassConfig *class)
{
    if (class->encryption == ENCRYPTION_NONE)
        return 0;

    const struct {
        bool applies;
        const char *message;
    } faults[] = {
        {class_has_pool_of(class, STORAGE_TREE), "a Directory volume is no block device, and cannot be "
                                                 "encrypted; use provisioning: LVM or Partition"},
        {class_is_thin(class) && class->encryption == ENCRYPTION_EPHEMERAL,
         "a snapshot outlives the mapping that has the only Ephemeral key, so nothing could read it; use "
         "PerVolume, or provisioning: LVM"},
        {!class_selects_devices(class) && class->volume_mode == VOLUME_MODE_FILESYSTEM && !class->fs_type,
         "the mount points in a hostDir cannot be encrypted; if it holds links to block devices, set fsType "
         "or volumeMode: Block"},
        {class->on_existing_data == EXISTING_DATA_OFFER,
         "conflicts with onExistingData: Offer, since existing data is not encrypted; use Hold or Wipe"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++)
        if (faults[i].applies)
            return yaml_error(yaml_get(map, "encryption"), reader->error, "%s", faults[i].message);
    return 0;
}

static int check_outside_classes(const Reader *reader, const YamlNode *node, const char *path,
                                 const Config *config)
{
    for (size_t i = 0; i < config->class_count; i++) {
        const ClassConfig *class = &config->classes[i];
        if (!class->host_dir)
            continue;
        bool in_host_dir = path_below(path, class->host_dir);
        if (in_host_dir || path_below(path, class->mount_dir))
            return yaml_error(node, reader->error,
                              "%.200s is in the %s of the class %s, where a wipe could take it; move it out",
                              path, in_host_dir ? "hostDir" : "mountDir", class->name);
    }
    return 0;
}

static int check_keyless(const Reader *reader, const YamlNode *root, const Config *config)
{
    const YamlNode *classes = yaml_get(root, SOURCE_CLASSES_KEY);
    for (size_t i = 0; i < classes->child_count; i++)
        if (config_find_class(config, classes->children[i].key)->encryption == ENCRYPTION_PER_VOLUME)
            return yaml_error(yaml_get(&classes->children[i], "encryption"), reader->error,
                              "PerVolume needs keyDirectory at the top level; name a directory that outlasts "
                              "a reinstallation of the node, since the data is lost with it");
    if (config->master_key_files.count > 0)
        return yaml_error(yaml_get(root, "masterKeyFile"), reader->error,
                          "needs keyDirectory, whose keys it wraps; set that or remove this key");
    return 0;
}

int encryption_check_keys(const Reader *reader, const YamlNode *root, const Config *config)
{
    if (!config->key_directory)
        return check_keyless(reader, root, config);

    const YamlNode *master = yaml_get(root, "masterKeyFile");
    int r = check_outside_classes(reader, yaml_get(root, "keyDirectory"), config->key_directory, config);
    for (size_t i = 0; r >= 0 && i < config->master_key_files.count; i++) {
        const char *path = config->master_key_files.items[i];
        if (path_below(path, config->key_directory))
            return yaml_error(
                master, reader->error,
                "%.200s is in keyDirectory, so whoever has the keys could unwrap them; move it out", path);
        r = check_outside_classes(reader, master, path, config);
    }
    return r;
}

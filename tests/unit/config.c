#include "agent/config/config.h"

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/manifests/trial.h"
#include "common/clock.h"
#include "tests/unit/support.h"

#define GIB (UINT64_C(1) << 30)

/* The keys begin on line 4. */
#define CLASS(keys) "storageClassMap:\n  a:\n    hostDir: /mnt/a\n    " keys "\n"
#define SELECTOR(keys) CLASS("deviceSelector: {" keys "}")
#define EXPRESSION(keys) CLASS("selector: [{matchExpressions: [{" keys "}]}]")
#define TOP(keys) "storageClassMap: {}\n" keys "\n"
#define BLOCK(keys) CLASS("volumeMode: Block\n    " keys)
#define THIN(keys) "storageClassMap:\n  a:\n    volumeGroup: vg\n    provisioning: Thin\n    " keys "\n"
#define CONFIG_MAP(data) "apiVersion: v1\nkind: ConfigMap\ndata:\n  " data "\n"

typedef struct Case {
    const char *text;
    const char *expected;
} Case;

/* `make check` sets srcdir; by hand, run from the top of the source tree. */
static const char *fixture(const char *name)
{
    static char path[PATH_MAX];
    const char *top = getenv("srcdir");
    snprintf(path, sizeof path, "%s/tests/fixtures/config/%s", top ? top : ".", name);
    return path;
}

static Config *load(const char *path)
{
    Error error;
    Config *config = NULL;
    assert_ok(config_load(path, &config, &error), &error);
    return config;
}

static char *effective(const char *path)
{
    _cleanup_(config_freep) Config *config = load(path);
    json_t *json = config_to_json(config);
    char *text = json_dumps(json, JSON_COMPACT);
    json_decref(json);
    return text;
}

static void assert_same(const char *path, const char *reference)
{
    _cleanup_free_ char *found = effective(path);
    _cleanup_free_ char *expected = effective(scratch_file("reference", reference));
    ck_assert_str_eq(found, expected);
}

static void assert_round_trip(const char *path)
{
    _cleanup_free_ char *json = effective(path);
    assert_same(path, json);
}

static void assert_refused(const char *path, const char *cause)
{
    Error error;
    Config *config = NULL;
    ck_assert_msg(config_load(path, &config, &error) < 0, "accepted, but expected: %s", cause);
    ck_assert_ptr_null(config);
    assert_contains(error.message, cause);
}

static void assert_list(const TextList *list, const char *expected)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    for (size_t i = 0; i < list->count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? "|" : "", list->items[i]);
    ck_assert_pstr_eq(text.data, expected);
}

START_TEST(fills_in_defaults)
{
    _cleanup_free_ char *json = effective(scratch_file("f", SELECTOR("models: x")));
    ck_assert_str_eq(
        json,
        "{\"storageClassMap\":{\"a\":{\"hostDir\":\"/mnt/a\",\"mountDir\":\"/mnt/a\",\"namePattern\":\"*\","
        "\"deviceSelector\":{\"deviceTypes\":[\"disk\"],\"models\":[\"x\"],\"settleTime\":\"1m\"},"
        "\"provisioning\":\"Static\",\"volumeMode\":\"Filesystem\",\"accessMode\":\"ReadWriteOnce\","
        "\"onExistingData\":\"Hold\",\"onFailingDisk\":\"Withdraw\",\"encryption\":\"None\","
        "\"minVolumes\":0,\"wipe\":\"Zero\",\"wipeFallback\":\"Allow\",\"verify\":\"Sample\","
        "\"shredPasses\":3,\"wipeRateLimit\":\"0\",\"deactivateTenantMappings\":false}},"
        "\"topologyKeys\":[\"kubernetes.io/hostname\"],\"storageCapacity\":\"Auto\","
        "\"setPVOwnerRef\":false,\"useNodeNameOnly\":false,"
        "\"useAlphaAPI\":false,\"useJobForCleaning\":false,\"removeNodeNotReadyTaint\":false,"
        "\"provisionerNotReadyNodeTaintKey\":\"sig-storage-local-static-provisioner/agent-not-ready\","
        "\"minResyncPeriod\":\"5m\",\"healthInterval\":\"10m\",\"wipeRateLimit\":\"0\","
        "\"deactivateTenantMappings\":false}");
}

START_TEST(reads_top_level_keys)
{
    _cleanup_(config_freep) Config *config = load(fixture("full.yaml"));
    ck_assert_uint_eq(config->warnings.count, 0);
    ck_assert_uint_eq(config->class_count, 2);
    ck_assert_str_eq(config->classes[0].name, "fast-disks");
    ck_assert_ptr_null(config_find_class(config, "NVME"));
    assert_list(&config->topology_keys, "example.com/rack|example.com/slot");
    assert_list(&config->node_labels_for_pv, "topology.kubernetes.io/zone");
    ck_assert_str_eq(labels_get(&config->labels_for_pv, "team"), "storage");
    ck_assert(config->set_pv_owner_ref && config->use_node_name_only && config->use_alpha_api);
    ck_assert(config->remove_taint);
    ck_assert_str_eq(config->taint_key, "example.com/disks-not-ready");
    ck_assert_uint_eq(config->min_resync_usec, 90 * USEC_PER_MINUTE);
    ck_assert_str_eq(config->key_directory, "/srv/keys");
    assert_list(&config->master_key_files, "/etc/localvol/master/new|/etc/localvol/master/old");
    ck_assert_uint_eq(config->erasure_retention_usec, USEC_PER_MINUTE * 60 * 24 * 400);
    assert_round_trip(fixture("full.yaml"));
}

START_TEST(reads_a_directory_class)
{
    _cleanup_(config_freep) Config *config = load(fixture("full.yaml"));
    const ClassConfig *class = config_find_class(config, "fast-disks");
    ck_assert_str_eq(class->host_dir, "/mnt/fast-disks");
    ck_assert_str_eq(class->mount_dir, "/host/fast-disks");
    ck_assert_str_eq(class->fs_type, "xfs");
    ck_assert_str_eq(class->access_mode, "ReadWriteOncePod");
    assert_list(&class->name_patterns, "ssd-*|nvme*");
    ck_assert_str_eq(labels_get(&class->labels, "tier"), "gold");
    ck_assert_ptr_null(class->device_selector);
    ck_assert(class->on_existing_data == EXISTING_DATA_OFFER && class->min_volumes == 4);
    ck_assert(class->wipe.method == WIPE_SHRED && class->wipe.shred_passes == 2);
    ck_assert(class->wipe.verify == VERIFY_FULL && class->wipe.deactivate_mappings);
    ck_assert(class->wipe.fallback == FALLBACK_REFUSE && class->encryption == ENCRYPTION_NONE);
    ck_assert_uint_eq(class->wipe.rate_limit, 200 << 20);

    _cleanup_free_ char *terms = json_dumps(class->selector, JSON_COMPACT);
    ck_assert_str_eq(
        terms, "[{\"matchExpressions\":[{\"key\":\"rack\",\"operator\":\"In\",\"values\":[\"a\",\"7\"]}]},"
               "{\"matchExpressions\":[{\"key\":\"kubernetes.io/"
               "hostname\",\"operator\":\"In\",\"values\":[\"node-2\"]}]}]");
}

START_TEST(reads_a_selector_class)
{
    _cleanup_(config_freep) Config *config = load(fixture("full.yaml"));
    const ClassConfig *class = config_find_class(config, "nvme");
    ck_assert(!class->host_dir && !class->mount_dir && !class->selector);
    ck_assert_int_eq(class->volume_mode, VOLUME_MODE_BLOCK);
    ck_assert_str_eq(labels_get(&class->node_selector, "pool"), "db");
    ck_assert(class->encryption == ENCRYPTION_PER_VOLUME && class->allow_discards);
    ck_assert_int_eq(class->wipe.method, WIPE_COMMAND);
    assert_list(&class->wipe.command, "/usr/local/bin/erase|--passes|2");
    ck_assert_uint_eq(class->wipe.command_timeout_usec, 120 * USEC_PER_MINUTE);
    ck_assert(class->wipe.rate_limit == 0 && !class->wipe.deactivate_mappings);

    const DeviceSelector *selector = class->device_selector;
    assert_list(&selector->paths, "/dev/disk/by-id/nvme-*");
    assert_list(&selector->exclude_paths, "/dev/nvme0n1");
    assert_list(&selector->models, "*Instance Storage*");
    assert_list(&selector->vendors, "Acme");
    assert_list(&selector->serials, "S4*|12345");
    assert_list(&selector->udev, "ID_BUS=nvme*");
    ck_assert(selector->types[DEVICE_DISK] && selector->types[DEVICE_PARTITION] &&
              !selector->types[DEVICE_LOOP]);
    ck_assert_int_eq(selector->rotation, ROTATION_NO);
    ck_assert(selector->min_size == 100 * GIB && selector->max_size == 1536 * GIB);
    ck_assert_uint_eq(selector->settle_usec, 90 * USEC_PER_SEC);
}

static const struct {
    const char *text;
    WipeMethod method;
    unsigned passes;
} scripts[] = {
    {CLASS("blockCleanerCommand: [/scripts/quick_reset.sh]"), WIPE_QUICK_RESET, 3},
    {CLASS("blockCleanerCommand: /scripts/blkdiscard.sh"), WIPE_DISCARD, 3},
    {CLASS("blockCleanerCommand: [/scripts/dd_zero.sh, 2]"), WIPE_ZERO, 3},
    {CLASS("blockCleanerCommand: [/scripts/shred.sh]"), WIPE_SHRED, 3},
    {CLASS("blockCleanerCommand: [/scripts/shred.sh, '5']"), WIPE_SHRED, 5},
    {CLASS("blockCleanerCommand: [/scripts/shred.sh, 0]"), WIPE_ZERO, 3},
};

START_TEST(maps_scripts_to_methods)
{
    const char *path = scratch_file("f", scripts[_i].text);
    _cleanup_(config_freep) Config *config = load(path);
    const WipePolicy *policy = &config->classes[0].wipe;
    ck_assert_int_eq(policy->method, scripts[_i].method);
    ck_assert_uint_eq(policy->shred_passes, scripts[_i].passes);
    ck_assert_uint_eq(policy->command.count, 0);
    assert_round_trip(path);
}

static const Case same[] = {
    {"STORAGECLASSMAP: {a: {hostdir: ' /mnt//./a/ ', VolumeMode: ' block', accessmode: readwriteonce}}",
     CLASS("volumeMode: Block")},
    {CLASS("volumeMode: ''\n    fsType:\n    nodeSelector: {}\n    selector: []\n    labels: {}"), CLASS("")},
    {CLASS("namePattern: [a*, 'b* , c*,']"), CLASS("namePattern: a*,b*,c*")},
    {CLASS("labels: {n: 1.10, N: yes, e: }"), CLASS("labels: {e: '', N: 'yes', n: '1.10'}")},
    {CLASS("wipeRateLimit: 200 MiB/s\n    minVolumes: '2'"),
     CLASS("wipeRateLimit: 200Mi\n    minVolumes: 2")},
    {CLASS("selector: {MatchExpressions: {Key: k, Operator: in, Values: 1}}"),
     EXPRESSION("key: k, operator: In, values: ['1']")},
    {SELECTOR("Paths: /dev/sdb/, deviceTypes: LOOP, rotational: 'No', minSize: 1 TB"),
     SELECTOR("paths: [/dev/sdb], deviceTypes: [loop], rotational: false, minSize: 1000G")},
    {"x-base: &b {hostDir: /mnt/b, wipe: Quick}\nstorageClassMap: {a: {<<: *b, HOSTDIR: /mnt/a}}",
     CLASS("wipe: Quick")},
    {TOP("setPVOwnerRef: 'True'\nminResyncPeriod: 0s"), TOP("setPVOwnerRef: yes")},
    {"storageClassMap: |\n  a: {hostDir: /mnt/a}\n", CLASS("")},
    {CONFIG_MAP("storageClassMap: {a: {hostDir: /mnt/a}}"), CLASS("")},
    {CONFIG_MAP("storageClassMap: |"), TOP("")},
    {"{\"kind\": \"List\", \"items\": [{\"kind\": \"Secret\", \"data\": {\"storageClassMap\": \"eA==\"}},\n"
     "\t{\"kind\": \"ConfigMap\", \"data\": {\"storageClassMap\": \"a:\\n  hostDir: /mnt/a\\n\"}}]}",
     CLASS("")},
};

START_TEST(spelling_does_not_matter)
{
    const char *path = scratch_file("f", same[_i].text);
    assert_same(path, same[_i].expected);
    _cleanup_(config_freep) Config *config = load(path);
    assert_list(&config->warnings, NULL);
}

static const struct {
    const char *text;
    unsigned hundredths;
} ratios[] = {{THIN(""), 100},
              {THIN("overcommit: 1.0"), 100},
              {THIN("overcommit: 1.15"), 115},
              {THIN("overcommit: '2.01'"), 201},
              {THIN("overcommit: 1.999"), 199},
              {THIN("overcommit: 100"), 10000}};

START_TEST(overcommit_is_exact_and_survives_the_effective_config)
{
    const char *path = scratch_file("f", ratios[_i].text);
    _cleanup_(config_freep) Config *config = load(path);
    ck_assert(config_has_thin_class(config));
    ck_assert_uint_eq(config->classes[0].overcommit, ratios[_i].hundredths);
    assert_round_trip(path);
}

static const Case warned[] = {
    {CLASS("blockCleanerCommand: [/scripts/blkdiscard.sh, -z]"), "takes no arguments"},
    {CLASS("volumMode: Block"), "f:4: volumMode: unknown key in a class, ignored; did you mean volumeMode?"},
    {TOP("setPVOwner: true"),
     "f:2: setPVOwner: unknown key at the top level, ignored; did you mean setPVOwnerRef?"},
    {CLASS("description: fast"), "f:4: description: unknown key in a class, ignored"},
    {TOP("wipe: Shred"), "it belongs in a class"},
    {TOP("dryRun: true"), "it belongs in nodeCleanup"},
    {CLASS("storageCapacity: Off"), "it belongs at the top level"},
    {CLASS("minSize: 1Ti"), "it belongs in deviceSelector"},
    {TOP("useJobForCleaning: yes"), "f:2: useJobForCleaning: no Jobs are started"},
    {CLASS("fsType: xfs\n    volumeMode: Block"), "f:4: fsType: ignored"},
    {CLASS("namePattern:"), "f:4: namePattern: is blank, so every name matches"},
    {CLASS("namePattern: ' '"), "f:4: namePattern: is blank"},
    {CLASS("nodeSelector:"), "f:4: nodeSelector: is blank, so the class applies on every node"},
    {CLASS("provisioning: ''"), "f:4: provisioning: is blank"},
    {TOP("storageDriver:"), "f:2: storageDriver: is blank"},
    {TOP("storageDriver: {type: }"), "f:2: type: is blank"},
    {TOP("infraStorageClassEnforcement:"), "f:2: infraStorageClassEnforcement: is blank"},
    {CLASS("shredPasses: 7"), "f:4: shredPasses: has no effect"},
    {CLASS("blockCleanerTimeout: 1h"), "f:4: blockCleanerTimeout: ignored"},
    {CONFIG_MAP("README: 'not: [yaml'\n  storageClassMap: '{}'"), "f:4: README: unknown key"},
};

START_TEST(warns)
{
    const char *path = scratch_file("f", warned[_i].text);
    _cleanup_(config_freep) Config *config = load(path);
    ck_assert_uint_eq(config->warnings.count, 1);
    assert_contains(config->warnings.items[0], warned[_i].expected);
    ck_assert(config->class_count == 0 || !config->classes[0].fs_type);
    assert_round_trip(path);
}

static const Case refused[] = {
    {"", "f is empty"},
    {"# later\n---\n", "f is empty"},
    {"{}", "f is empty"},
    {"storageClassMap:\n", "f:1: storageClassMap: has no value"},
    {"storageClassMaps: {}\n", "did you mean storageClassMap?"},
    {"- a\n", "f:1: expected keys"},
    {TOP("---\nuseAlphaAPI: true"), "f:3: a second document"},
    {"storageClassMap: [a]", "f:1: storageClassMap: expected classes"},
    {"storageClassMap:\n  Fast_1: {hostDir: /a}", "f:2: Fast_1: this class name is not a valid"},
    {"storageClassMap:\n  hostDir: /a", "f:2: hostDir: belongs in a class"},
    {CLASS("\n  wipe: Shred"), "f:5: wipe: belongs in a class"},
    {CLASS("\n  topologyKeys: [a]"), "f:5: topologyKeys: belongs at the top level"},
    {"storageClassMap:\n  a:\n    hostDir:/a", "put a space after the colon"},
    {"storageClassMap:\n  a: {}", "f:2: a: a class needs hostDir or deviceSelector"},
    {"storageClassMap:\n  a: {hostDri: /a}", "did you mean hostDir?"},
    {"storageClassMap:\n  a: {hostDir: mnt/a}", "f:2: hostDir: \"mnt/a\" is not an absolute path"},
    {"storageClassMap:\n  a: {hostDir: /mnt/a /}",
     "f:2: hostDir: the last part of \"/mnt/a \" ends in a space"},
    {"storageClassMap:\n  a: {hostDir: //./}", "f:2: hostDir: \"/\" would offer the host's own mounts"},
    {"storageClassMap:\n  a: {hostDir: /mnt/../}", "holds \"..\""},
    {"storageClassMap:\n  a: {hostDir: \"/a\\nb\"}", "\"/a\\x0ab\" holds a line break"},
    {"storageClassMap:\n  a: {mountDir: /a, deviceSelector: {models: x}}", "f:2: mountDir: needs hostDir"},
    {CLASS("HostDir: /mnt/b"), "f:4: HostDir: duplicate key, also on line 3"},
    {CLASS("volumeMode: Raw"), "f:4: volumeMode: \"Raw\" is not supported; use Filesystem or Block"},
    {CLASS("accessMode: RWO"), "f:4: accessMode:"},
    {CLASS("layout: Mirror"), "f:4: layout: needs provisioning: LVM"},
    {CLASS("ioLimits: {readIOPS: 5}"), "f:4: ioLimits: needs provisioning: LVM"},
    {CLASS("provisioning: LVM\n    volumeGroup: vg\n    ioLimits: {readIPOS: 5}"), "f:6: readIPOS:"},
    {CLASS("provisioning: LVM\n    volumeGroup: vg\n    layout: RAID5"), "use Linear, Stripe or Mirror"},
    {CLASS("provisioning: LVM\n    volumeGroup: --force"), "f:5: volumeGroup:"},
    {CLASS("provisioning: LVM\n    volumeGroup: vg\n    deviceSelector: {minSize: 1Gi}"),
     "conflicts with deviceSelector"},
    {CLASS("provisioning: LVM\n    volumeGroup: vg\n    mkfsOptions: [-K]"),
     "f:6: mkfsOptions: needs the fsType"},
    {CLASS("provisioning: ZFS"),
     "f:4: provisioning: \"ZFS\" is not supported; use Static, Partition, Directory, LVM or Thin"},
    {THIN("wipe: Shred"), "f:4: provisioning: Thin discards a released volume"},
    {THIN("fsType: btrfs"), "f:4: provisioning: Thin takes the fsType"},
    {THIN("encryption: Ephemeral"), "f:5: encryption: a snapshot outlives the mapping"},
    {THIN("overcommit: 0.99"), "f:5: overcommit: \"0.99\" is not a ratio from 1 to 100"},
    {THIN("overcommit: 100.01"), "is not a ratio"},
    {THIN("overcommit: 150%"), "is not a ratio"},
    {THIN("overcommit: 1,5"), "is not a ratio"},
    {THIN("overcommit: 1.5.1"), "is not a ratio"},
    {THIN("overcommit: 1e1"), "is not a ratio"},
    {THIN("overcommit: nan"), "is not a ratio"},
    {THIN("overcommit: [2]"), "f:5: overcommit:"},
    {CLASS("provisioning: LVM\n    volumeGroup: vg\n    overcommit: 2"),
     "f:6: overcommit: needs provisioning: Thin"},
    {CLASS("provisioning: Partition\n    deviceSelector: {minSize: 1Gi}\n    wipe: Quick"),
     "f:4: provisioning: Partition gives space back only once it reads as zeros; use wipe: Zero or Shred"},
    {CLASS("provisioning: Directory\n    deviceSelector: {minSize: 1Gi}"),
     "f:4: provisioning: Directory takes a hostDir, and no deviceSelector"},
    {CLASS("provisioning: Directory\n    volumeMode: Block"),
     "f:4: provisioning: Directory cannot serve volumeMode Block"},
    {CLASS("provisioning: Partition"),
     "f:4: provisioning: Partition needs a deviceSelector to find its disks"},
    {CLASS("fsType: ext4 -F"), "f:4: fsType:"},
    {CLASS("namePattern: ','"), "f:4: namePattern: holds no pattern"},
    {CLASS("namePattern: ssd[0-9"), "never closed"},
    {CLASS("namePattern: \u201cssd*\u201d"), "f:4: namePattern: \u201cssd*\u201d has typographic quotes"},
    {CLASS("minVolumes: -1"), "f:4: minVolumes: \"-1\" is not a whole number"},
    {CLASS("labels: {localvol.io/node: x}"), "is reserved"},
    {CLASS("labels: {a b: x}"), "is not a valid key"},
    {CLASS("labels: {a: x/y}"), "f:4: a: \"x/y\" is not a valid label value"},
    {CLASS("nodeSelector: pool=db"), "f:4: nodeSelector: expected labels"},
    {CLASS("wipe: Command"), "use Zero, Quick, Discard, Shred or Format"},
    {CLASS("wipe: Zero\n    blockCleanerCommand: [x]"),
     "f:4: wipe: conflicts with blockCleanerCommand on line 5"},
    {CLASS("shredPasses: 0"), "f:4: shredPasses:"},
    {CLASS("shredPasses: 5\n    blockCleanerCommand: [/scripts/shred.sh, 2]"), "f:4: shredPasses: conflicts"},
    {CLASS("blockCleanerCommand: []"), "f:4: blockCleanerCommand: must not be empty"},
    {CLASS("blockCleanerCommand: /scripts/shred.sh 2"), "no shell splits it"},
    {CLASS("blockCleanerCommand: [/scripts/shred.sh, many]"), "\"many\" is not a whole number"},
    {CLASS("blockCleanerCommand: [./erase]"), "neither an absolute path"},
    {CLASS("wipeRateLimit: 200"), "f:4: wipeRateLimit: \"200\" is only 200 bytes"},
    {CLASS("selector: [{}]"), "f:4: selector: a term needs"},
    {CLASS("selector: [{matchFields: []}]"), "f:4: selector: a term needs"},
    {CLASS("selector: [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]"),
     "f:4: matchFields: Kubernetes ignores this in a PV"},
    {CLASS("selector:\n    - matchExpressions: {key: k, operator: Exists}\n      matchFields: {key: "
           "metadata.name}"),
     "f:6: matchFields: Kubernetes ignores this in a PV"},
    {EXPRESSION("key: k"), "operator is missing"},
    {EXPRESSION("key: k, operator: In"), "In needs values"},
    {EXPRESSION("key: k, operator: Exists, values: [a]"), "Exists takes no values"},
    {EXPRESSION("key: k, operator: Gt, values: [a]"), "Gt needs one whole number"},
    {CLASS("deviceSelector:"), "f:4: deviceSelector: must not be empty"},
    {CLASS("minSize: 1Ti\n    deviceSelector: {rotational: no}"), "f:4: minSize: has no effect here"},
    {SELECTOR("minSize: 1Ti") "excludePaths: [/dev/sda]", "f:5: excludePaths: has no effect here"},
    {SELECTOR("minSize: 1Ti") "    namePattern: ssd*", "f:5: namePattern: does not narrow a deviceSelector"},
    {TOP("nodeCleanup: {storageClassNames: a}\ndryRun: true"),
     "f:3: dryRun: has no effect here; indent it so that it is in nodeCleanup"},
    {TOP("storageDriver:\n  type: Manual\n  manual:\n    storageClassMapping: []\n    reclaimPolicy: Retain"),
     "f:6: reclaimPolicy: has no effect here; indent it so that it is in a mapping"},
    {SELECTOR(""), "f:4: deviceSelector: must not be empty"},
    {SELECTOR("settleTime: 0s, minSize: 0"), "f:4: deviceSelector: would match every disk"},
    {SELECTOR("model: x"), "f:4: model: unknown key in deviceSelector; did you mean models?"},
    {SELECTOR("paths: []"), "f:4: paths: must not be empty"},
    {SELECTOR("models: x, rotational: ~"), "f:4: rotational: must not be empty"},
    {SELECTOR("models: x, minSize: ' '"), "f:4: minSize: must not be empty"},
    {SELECTOR("models: [x, ~]"), "f:4: models: expected text"},
    {SELECTOR("models: ['']"), "is an empty pattern"},
    {SELECTOR("udev: {}"), "f:4: udev: must not be empty"},
    {SELECTOR("udev: {ID_BUS: }"), "f:4: ID_BUS: expected text"},
    {SELECTOR("excludePaths: [sda]"), "begin it with /dev/"},
    {SELECTOR("excludePaths: '/dev/sda,/dev/sdb'"), "looks like several patterns"},
    {SELECTOR("excludePaths: '/dev/sd{a,b}'"), "looks like several patterns"},
    {SELECTOR("excludePaths: [/dev/sda\u00a0]"), "f:4: excludePaths: a no-break"},
    {SELECTOR("deviceTypes: [other]"), "use disk, part, lvm, mpath, raid, crypt or loop"},
    {SELECTOR("minSize: 100m"), "f:4: minSize: \"100m\" is ambiguous"},
    {SELECTOR("maxSize: 0"), "f:4: maxSize: must be more than 0"},
    {SELECTOR("minSize: 2Ti, maxSize: 1Ti"), "f:4: maxSize: less than minSize"},
    {SELECTOR("models: x, settleTime: 60"), "f:4: settleTime: \"60\" lacks a unit"},
    {TOP("storageCapacity: true"),
     "f:2: storageCapacity: \"true\" is not supported; use Off, Publish, Enforce or Auto"},
    {TOP("topologyKeys: []"), "f:2: topologyKeys: must not be empty"},
    {TOP("nodeLabelsForPV:\n- a\n- localvol.io/node"),
     "f:4: nodeLabelsForPV: \"localvol.io/node\" is reserved"},
    {TOP("labelsForPV:\n  tier:\u00a0gold"), "f:3: a no-break"},
    {TOP("labelsForPV:\n  tier:gold"), "put a space after the colon"},
    {TOP("minResyncPeriod: 5m\u00a0"), "f:2: minResyncPeriod: a no-break"},
    {TOP("useAlphaAPI: true\u00a0"), "f:2: useAlphaAPI: a no-break"},
    {TOP("useAlphaAPI: maybe"), "f:2: useAlphaAPI: expected true or false"},
    {TOP("provisionerNotReadyNodeTaintKey: a:NoSchedule"), "is not a valid key"},
    {CONFIG_MAP("storageClassMap: |\n\n    a:\n      hostDir: a"), "f:7: hostDir:"},
    {CONFIG_MAP("storageClassMap: |\n    a:\n      hostDir: /a\n     b: 1"),
     "f:7: did not find expected key"},
    {CONFIG_MAP("storageClassMap: \"a:\\n\\n\\n  hostDir: a\""), "f:4: hostDir:"},
    {CONFIG_MAP("storageClassMap: '{}'\n  topologyKeys: |\n    - a\n    - b c"), "f:7: topologyKeys:"},
    {CONFIG_MAP("other: x"), "no ConfigMap here has storageClassMap"},
    {CONFIG_MAP("storageClassMap: '{}'\n---") CONFIG_MAP("storageClassMap: '{}'"),
     "f:8: data: a second ConfigMap"},
};

START_TEST(refuses)
{
    assert_refused(scratch_file("f", refused[_i].text), refused[_i].expected);
}

static const char *const protected[] = {
    BLOCK("encryption: PerVolume") "keyDirectory: /mnt/ab\nmasterKeyFile: /mnt/abc",
    CLASS("encryption: ephemeral\n    fsType: xfs\n    onExistingData: Wipe"),
    SELECTOR("models: x") "    encryption: Ephemeral",
    "storageClassMap: {a: {provisioning: LVM, volumeGroup: g, encryption: Ephemeral}}",
    CLASS("allowDiscards: true") "keyDirectory: /keys\nmasterKeyFile: [/a, /b]",
    BLOCK(
        "encryption: Ephemeral\n    labels: {encryption: Ephemeral}") "labelsForPV: {encryption: ephemeral}",
    CLASS("labels: {encrypted: 'true', encryption: None, example.com/encryption: PerVolume}"),
    "x-encrypted: &e {encryption: Ephemeral}\nstorageClassMap: {encrypted: {<<: *e, hostDir: /a, fsType: "
    "xfs}}",
};

START_TEST(takes_encryption_without_a_warning)
{
    const char *path = scratch_file("f", protected[_i]);
    _cleanup_(config_freep) Config *config = load(path);
    assert_list(&config->warnings, NULL);
    assert_round_trip(path);
}

static const Case unprotected[] = {
    {CLASS("encryption: Ephemeral\n    provisioning: Directory"), "f:4: encryption: a Directory volume"},
    {CLASS("encryption: Ephemeral"), "f:4: encryption: the mount points in a hostDir cannot"},
    {BLOCK("encryption: Ephemeral\n    onExistingData: Offer"), "conflicts with onExistingData: Offer"},
    {BLOCK("encryption: PerVolume"), "f:5: encryption: PerVolume needs keyDirectory"},
    {BLOCK("encryption: true"), "use None, PerVolume or Ephemeral"},
    {TOP("masterKeyFile: /m"), "f:2: masterKeyFile: needs keyDirectory"},
    {CLASS("") "keyDirectory: /mnt//a/", "keyDirectory: /mnt/a is in the hostDir of the class a"},
    {CLASS("mountDir: /m") "keyDirectory: /m/k", "/m/k is in the mountDir of the class a"},
    {CLASS("") "keyDirectory: /k\nmasterKeyFile: [/m, /mnt/a/m]",
     "masterKeyFile: /mnt/a/m is in the hostDir"},
    {TOP("keyDirectory: /k\nmasterKeyFile: [/m, /k/m]"), "/k/m is in keyDirectory"},
    {TOP("keyDirectory: keys"), "is not an absolute path"},
    {TOP("keyDirectory: /"), "is the root directory"},
    {TOP("keyDirectory: /k/../mnt/a"), "hides where it leads"},
    {TOP("keyDirectory: /k\nmasterKeyFile: [/m, m]"), "\"m\" is not an absolute path"},
    {CLASS("encryption:"), "f:4: encryption: must not be empty"},
    {CLASS("wipeFallback: ''"), "f:4: wipeFallback: must not be empty"},
    {BLOCK("encryption: PerVolume") "keyDirectory: ' '", "keyDirectory: must not be empty"},
    {TOP("keyDirectory: /k\nmasterKeyFile: []"), "masterKeyFile: must not be empty"},

    {CLASS("encyrption: PerVolume"),
     "f:4: encyrption: unknown key that looks like encryption; write encryption in a class"},
    {CLASS("Encrypted: true"), "looks like encryption"},
    {CLASS("LUKS:"), "looks like encryption"},
    {CLASS("wipe_fall_back: Refuse"), "looks like wipeFallback"},
    {TOP("keyDir: /k"), "write keyDirectory at the top level"},
    {TOP("masterKey: /m"), "looks like masterKeyFile"},
    {BLOCK("encryption: PerVolume") "keyDirectroy: /k", "looks like keyDirectory"},
    {TOP("encryption: PerVolume"), "f:2: encryption: has no effect here; it belongs in a class"},
    {TOP("wipeFallback: Refuse"), "it belongs in a class"},
    {CLASS("masterKeyFile: /m"), "it belongs at the top level"},
    {SELECTOR("models: x, encryption: PerVolume"), "it belongs in a class"},
    {EXPRESSION("key: k, operator: Exists, encryption: PerVolume"), "it belongs in a class"},
    {TOP("storageDriver: {type: None, keyDirectory: /k}"), "it belongs at the top level"},
    {CLASS("security: [{disk: {encryption: PerVolume}}]"), "it belongs in a class"},
    {TOP("jobTolerations: [{masterKeyFile: /m}]"), "it belongs at the top level"},
    {CLASS("") "  encryption: PerVolume", "belongs in a class"},
    {CLASS("") "  encrypted: true", "looks like encryption"},
    {CONFIG_MAP("storageClassMap: '{}'\n  encryption: PerVolume"), "f:5: encryption: has no effect here"},
    {CONFIG_MAP("storageClassMap: '{}'\nmasterKeyFile: /m"),
     "f:5: masterKeyFile: is outside the ConfigMap's data"},
    {CLASS("labels: {encryption: PerVolume}"), "f:4: encryption: is under labels, where it sets nothing"},
    {CLASS("nodeSelector: {encription: ephemeral}"), "is under nodeSelector"},
    {CLASS("labels: {wipeFallback: Refuse}"), "wipeFallback belongs in a class"},
    {BLOCK("encryption: Ephemeral") "labelsForPV: {encryption: PerVolume}", "is under labelsForPV"},
    {SELECTOR("udev: {masterKeyFile: /m}"), "is under udev"},
};

START_TEST(refuses_to_lose_a_protection)
{
    assert_refused(scratch_file("f", unprotected[_i].text), unprotected[_i].expected);
}

START_TEST(finds_a_vital_key_past_the_last_warning)
{
    _cleanup_(buffer_clear) Buffer text = {0};
    buffer_printf(&text, TOP(""));
    for (unsigned i = 0; i < 200; i++)
        buffer_printf(&text, "unknown%u: 1\n", i);
    buffer_printf(&text, "encryption: PerVolume\n");
    assert_refused(scratch_file("f", text.data), "it belongs in a class");
}

START_TEST(finds_a_vital_key_among_files)
{
    scratch_file("d/storageClassMap", "{}");
    scratch_file("d/keyDirectory~", "/old");
    assert_refused(scratch_path("d"), "looks like keyDirectory");
    scratch_file("d/keyDirectory", "/k");
    assert_same(scratch_path("d"), TOP("keyDirectory: /k"));
    scratch_file("d/encryption", "PerVolume");
    assert_refused(scratch_path("d"), "d/encryption:1: encryption: has no effect here");
}

START_TEST(finds_the_config_map_among_manifests)
{
    assert_same(
        fixture("manifests.yaml"),
        "storageClassMap: {fast-disks: {hostDir: /mnt/fast-disks, fsType: ext4, wipe: Shred, shredPasses: "
        "2}}\n"
        "labelsForPV: {generation: '2'}\nsetPVOwnerRef: true\nuseJobForCleaning: true\nminResyncPeriod: 10m");
}

START_TEST(reads_a_directory)
{
    scratch_file("d/.storageClassMap.swp", "\x01");
    assert_refused(scratch_path("d"), "d is empty");
    scratch_file("d/discovery.yaml", CLASS(""));
    assert_refused(scratch_path("d"), "or give the path of discovery.yaml");
    scratch_file("d/storageClassMap", "");
    assert_refused(scratch_path("d"), "d/storageClassMap:1: storageClassMap: the file is empty");
    scratch_file("d/storageClassMap", "a:\n  hostDir: a\n");
    assert_refused(scratch_path("d"), "d/storageClassMap:2: hostDir:");

    scratch_file("d/storageClassMap", "a:\n  hostDir: /mnt/a\n");
    scratch_file("d/storageClassMap~", "not: [yaml");
    scratch_file("d/useNodeNameOnly", "yes");
    assert_same(scratch_path("d"), CLASS("") "useNodeNameOnly: true");

    ck_assert_int_eq(mkfifo(scratch_path("d/labelsForPV"), 0600), 0);
    assert_refused(scratch_path("d"), "d/labelsForPV is not a regular file");
    assert_refused(scratch_path("absent"), "No such file");
}

/* As the kubelet does it: write a generation, move the link, delete the one before. */
static void publish(unsigned generation)
{
    _cleanup_free_ char *name = xasprintf("..%u", generation);
    _cleanup_free_ char *classes = xasprintf("{a: {hostDir: /mnt/a, labels: {g: %u}}}", generation);
    _cleanup_free_ char *labels = xasprintf("g: %u", generation);
    const char *const files[][2] = {{"storageClassMap", classes}, {"labelsForPV", labels}};
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        _cleanup_free_ char *path = xasprintf("d/%s/%s", name, files[i][0]);
        scratch_file(path, files[i][1]);
    }
    ck_assert_int_eq(symlink(name, scratch_path("d/..data_tmp")), 0);
    ck_assert_int_eq(rename(scratch_path("d/..data_tmp"), scratch_path("d/..data")), 0);
    for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
        _cleanup_free_ char *path = xasprintf("d/..%u/%s", generation - 1, files[i][0]);
        unlink(scratch_path(path));
    }
}

typedef struct Race {
    const char *directory;
    atomic_bool over;
    unsigned torn;
} Race;

static void *keep_loading(void *argument)
{
    Race *race = argument;
    do {
        _cleanup_(config_freep) Config *config = NULL;
        race->torn +=
            config_load(race->directory, &config, NULL) < 0 ||
            !text_equal(labels_get(&config->labels_for_pv, "g"), labels_get(&config->classes[0].labels, "g"));
    } while (!race->over);
    return NULL;
}

START_TEST(reads_one_generation_during_swaps)
{
    publish(1);
    Race race = {.directory = scratch_path("d")};
    pthread_t reader;
    ck_assert_int_eq(pthread_create(&reader, NULL, keep_loading, &race), 0);
    /* Fewer swaps than the reader's patience, so that no schedule can exhaust it. */
    for (unsigned generation = 2; generation <= 90; generation++)
        publish(generation);
    race.over = true;
    ck_assert_int_eq(pthread_join(reader, NULL), 0);
    ck_assert_uint_eq(race.torn, 0);
    assert_same(race.directory, CLASS("labels: {g: 90}") "labelsForPV: {g: 90}");

    scratch_file("d/..90/storageClassMap", "a: 1");
    assert_refused(race.directory, "d/storageClassMap:1: a:");
    scratch_file("d/..90/storageClassMap", "");
    assert_same(race.directory, TOP("labelsForPV: {g: 90}"));
}

START_TEST(labels_are_replaced_by_key)
{
    _cleanup_(labels_clear) Labels labels = {0};
    labels_set(&labels, "a", "1");
    labels_set(&labels, "a", "2");
    ck_assert_uint_eq(labels.count, 1);
    ck_assert_str_eq(labels_get(&labels, "a"), "2");
    ck_assert_ptr_null(labels_get(&labels, "A"));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, fills_in_defaults);
    tcase_add_test(tests, reads_top_level_keys);
    tcase_add_test(tests, reads_a_directory_class);
    tcase_add_test(tests, reads_a_selector_class);
    tcase_add_loop_test(tests, maps_scripts_to_methods, 0, ARRAY_SIZE(scripts));
    tcase_add_loop_test(tests, spelling_does_not_matter, 0, ARRAY_SIZE(same));
    tcase_add_loop_test(tests, overcommit_is_exact_and_survives_the_effective_config, 0, ARRAY_SIZE(ratios));
    tcase_add_loop_test(tests, warns, 0, ARRAY_SIZE(warned));
    tcase_add_loop_test(tests, refuses, 0, ARRAY_SIZE(refused));
    tcase_add_loop_test(tests, takes_encryption_without_a_warning, 0, ARRAY_SIZE(protected));
    tcase_add_loop_test(tests, refuses_to_lose_a_protection, 0, ARRAY_SIZE(unprotected));
    tcase_add_test(tests, finds_a_vital_key_past_the_last_warning);
    tcase_add_test(tests, finds_a_vital_key_among_files);
    tcase_add_test(tests, finds_the_config_map_among_manifests);
    tcase_add_test(tests, reads_a_directory);
    tcase_add_test(tests, reads_one_generation_during_swaps);
    tcase_add_test(tests, labels_are_replaced_by_key);
}

#include "tests/fuzz/targets.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

#include "agent/kube/framing.h"
#include "agent/kube/kubeconfig.h"
#include "agent/manifests/trial.h"
#include "agent/node/storage/ledger_file.h"
#include "agent/objects/pv.h"
#include "agent/objects/pv_patches.h"
#include "agent/patch/patches.h"
#include "cleaner/root_state.h"
#include "common/file.h"
#include "common/log.h"
#include "common/quantity.h"
#include "csi/access.h"
#include "csi/grpc.h"
#include "discovery/health.h"
#include "discovery/kernel_log.h"
#include "pool/lvm/group.h"
#include "pool/lvm/text.h"

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "violated: %s\n", what);
    abort();
}

static char *save(const char *directory, const char *name, const char *bytes, size_t length)
{
    char *path = path_join(directory, name);
    _cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    require(fd >= 0 && file_write_all(fd, bytes, length) == 0, "the input can be saved");
    return path;
}

/* The effective configuration as text, or NULL with the cause in `error`. */
static char *effective_config(const char *directory, const char *bytes, size_t length, Error *error)
{
    _cleanup_free_ char *path = save(directory, "config", bytes, length);
    _cleanup_(config_freep) Config *config = NULL;
    if (config_load(path, &config, error) < 0)
        return NULL;
    json_auto_t *json = config_to_json(config);
    return must(json_dumps(json, JSON_SORT_KEYS));
}

static void fuzz_config(const Buffer *input, const char *directory)
{
    Error error = {0};
    _cleanup_free_ char *first = effective_config(directory, input->data, input->length, &error);
    if (!first) {
        require(strstr(error.message, directory), "an error names the file");
        return;
    }
    _cleanup_free_ char *second = effective_config(directory, first, strlen(first), &error);
    require(second, error.message);
    require(text_equal(first, second), "the effective configuration loads as itself");
}

static void fuzz_kubeconfig(const Buffer *input, const char *directory)
{
    /* It reads the files that it names, and some of those would never end. */
    if (memmem(input->data, input->length, "dev/", 4) || memmem(input->data, input->length, "proc/", 5))
        return;

    _cleanup_free_ char *path = save(directory, "kubeconfig", input->data, input->length);
    _cleanup_(kube_profile_clear) KubeProfile profile = {0};
    _cleanup_(kube_sources_clear) KubeSources sources = {0};
    Error error = {0};
    int r = kubeconfig_load(&(TextList){&path, 1}, &(KubeOptions){0}, &profile, &sources, &error);
    require(r >= 0 || *error.message, "an error has a message");
}

static int on_frame(json_t *object, void *userdata, Error *error)
{
    _cleanup_free_ char *text = must(json_dumps(object, JSON_COMPACT));
    buffer_printf(userdata, "%s\n", text);

    static const NodeInfo node;
    const json_t *inner = json_object_get(object, "object");
    _cleanup_(pv_freep) Pv *pv = pv_from_json(
        inner ? inner : object, &(NodeContext){.node_name = "n1", .node_label = "n1", .node = &node});
    if (pv && pv->root_state)
        root_state_check(pv->root_state, error);
    return 0;
}

static char *frames_of(const Buffer *input, KubeFraming framing, size_t piece)
{
    Buffer seen = {0};
    _cleanup_(kube_framer_reset)
        KubeFramer framer = {.framing = framing, .callback = on_frame, .userdata = &seen};
    json_auto_t *envelope = NULL;
    Error error;
    int r = 0;

    for (size_t at = 0; r >= 0 && at < input->length; at += piece)
        r = kube_framer_feed(&framer, input->data + at,
                             piece < input->length - at ? piece : input->length - at, &error);
    if (r >= 0 && framing == KUBE_FRAMING_LIST)
        r = kube_framer_envelope(&framer, &envelope, &error);
    buffer_printf(&seen, "%d", r < 0);
    return buffer_take(&seen);
}

static void fuzz_framing(const Buffer *input, const char *directory)
{
    static const KubeFraming framings[] = {KUBE_FRAMING_WATCH, KUBE_FRAMING_LIST};
    for (size_t i = 0; i < ARRAY_SIZE(framings); i++) {
        _cleanup_free_ char *whole = frames_of(input, framings[i], input->length);
        _cleanup_free_ char *pieces = frames_of(input, framings[i], 1 + input->length % 7);
        require(text_equal(whole, pieces), "how a stream is cut does not matter");
    }
}

static void fuzz_quantity(const Buffer *input, const char *directory)
{
    uint64_t value;
    uint64_t again;
    Error error;
    if (quantity_parse(input->data, &value, &error) >= 0) {
        _cleanup_free_ char *text = quantity_format(value);
        require(quantity_parse(text, &again, &error) >= 0 && again == value, "a size survives formatting");
        free(quantity_human(value));
    }
    if (duration_parse(input->data, &value, &error) >= 0) {
        _cleanup_free_ char *text = duration_format(value);
        require(duration_parse(text, &again, &error) >= 0 && again == value,
                "a duration survives formatting");
        free(duration_human(value));
    }
}

static void require_storable(const Record *record)
{
    json_auto_t *stored = record_to_json(record);
    _cleanup_(record_freep) Record *loaded = NULL;
    Error error = {0};
    require(record_from_json(stored, &loaded, &error) >= 0, error.message);
    json_auto_t *again = record_to_json(loaded);
    require(json_equal(stored, again), "a record survives storing");
}

/* A fuzzer cannot guess a digest, so each line that starts with a brace gets the right one. */
static void fuzz_ledger(const Buffer *input, const char *directory)
{
    _cleanup_(buffer_clear) Buffer content = {0};
    for (size_t at = 0; at < input->length;) {
        const char *end = memchr(input->data + at, '\n', input->length - at);
        size_t length = end ? (size_t)(end - input->data) + 1 - at : input->length - at;
        _cleanup_free_ char *line = xstrndup(input->data + at, length - (end != NULL));
        if (*line == '{')
            buffer_printf(&content, "%016" PRIx64 " ", text_digest(line));
        buffer_append(&content, input->data + at, length);
        at += length;
    }
    free(save(directory, "ledger", content.data, content.length));

    _cleanup_(ledger_clear) Ledger ledger = {0};
    Error error;
    int r = ledger_file_peek(directory, &ledger, &error);
    require(r >= 0 || r == -EPROTONOSUPPORT, "only a later format is refused");
    for (size_t i = 0; i < ledger.count; i++) {
        require(i == 0 || ledger.records[i - 1]->id < ledger.records[i]->id, "records are in order");
        require_storable(ledger.records[i]);
    }
}

static bool same_at(const json_t *a, const json_t *b, const char *first, const char *second,
                    const char *third)
{
    const json_t *left = json_in(a, first, second, third, NULL);
    const json_t *right = json_in(b, first, second, third, NULL);
    return (!left && !right) || json_equal(left, right);
}

static void require_harmless(const Patches *patches, const json_t *object)
{
    _cleanup_(pv_freep) Pv *pv = xcalloc(1, sizeof *pv);
    *pv = (Pv){.name = xstrdup("pv"), .uid = xstrdup("1")};
    pv_patches_judge(patches, object, pv);

    json_auto_t *update = pv->patching.update ? json_loads(pv->patching.update, 0, NULL) : NULL;
    require(!text_equal(json_text_in(update, "spec", "persistentVolumeReclaimPolicy", NULL), "Delete"),
            "no update sets Delete");
    require(!json_in(update, "spec", "local", NULL), "no update changes the source");
}

/* The input is [object, patch], and the patch is tried as each type. */
static void fuzz_patch(const Buffer *input, const char *directory)
{
    json_auto_t *pair = json_loadb(input->data, input->length, 0, NULL);
    json_auto_t *pristine = json_deep_copy(pair);
    json_t *object = json_array_get(pair, 0);
    if (json_array_size(pair) != 2 || !json_is_object(object))
        return;

    char any[] = "*";
    for (PatchType type = PATCH_JSON; type <= PATCH_STRATEGIC; type++) {
        Patch patch = {.kind = any, .name = any, .type = type, .body = json_array_get(pair, 1)};
        json_auto_t *result = json_incref(object);
        Error error = {0};
        require(patch_apply(&patch, &result, &error) >= 0 || *error.message, "an error has a message");
        require(same_at(object, result, "metadata", "name", NULL) &&
                    same_at(object, result, "metadata", "labels", LABEL_NODE),
                "name and node stay");
        if (text_equal(json_text_in(object, "kind", NULL), "PersistentVolume"))
            require(same_at(object, result, "spec", "local", "path") &&
                        same_at(object, result, "spec", "claimRef", NULL) &&
                        same_at(object, result, "spec", "nodeAffinity", NULL),
                    "a PV's path, claim and affinity stay");
        require_harmless(&(Patches){&patch, 1}, object);
    }
    require(json_equal(pair, pristine), "the base and the patch stay as they were");
}

/* Anyone who can write to a disk chooses this text. */
static void fuzz_lvm(const Buffer *input, const char *directory)
{
    _cleanup_(lvm_label_clear) LvmLabel label = {.metadata = lvm_text_parse(input->data)};
    _cleanup_(group_clear) Group group = {0};
    Error error = {0};
    if (group_parse(&group, &label, &(PoolRequest){0}, &error) < 0) {
        require(*error.message, "an error has a message");
        return;
    }
    FOREACH_LV_OF(lv, &group) {
        require(*lv->name != '-' && !strpbrk(lv->name, "/ "), "a name is safe on a command line");
        require(lv->purpose != PURPOSE_VOLUME || pool_id_is_valid(lv->id), "a volume has an id");
        FOREACH_RUN(run, &lv->all) {
            const PhysicalVolume *pv = group_find_pv(&group, run->disk);
            require(pv && run->start + run->count <= pv->extent_count, "extents lie on their disk");
        }
    }
}

/* A drive's firmware chooses most of this text. */
static void fuzz_smart(const Buffer *input, const char *directory)
{
    const char *text = input->data ? input->data : "";
    Smart smart = smart_parse(text);
    require((smart.answer == SMART_NONE) == (smart.trouble != NULL), "no answer has a cause");
    require(smart.answer == SMART_GIVEN || smart.symptoms == 0, "only an answer has symptoms");
    require(smart.bad_sectors.value <= INT64_MAX, "a count can be stored");
    free(smart.trouble);
    free(kernel_log_parse(text));
}

static GrpcStatus echo_request(const GrpcCall *call, Error *error)
{
    const Csi__PublishRequest *request = call->request;
    _cleanup_(volume_access_clear) VolumeAccess access = {0};
    require(request->base.n_unknown_fields == 0, "unknown fields are dropped");
    GrpcStatus status = volume_access_parse(request->volume_capability, &access, error);
    if (status)
        return status;
    require(!(access.flags &
              (MS_BIND | MS_MOVE | MS_REMOUNT | MS_REC | MS_SHARED | MS_SLAVE | MS_PRIVATE | MS_UNBINDABLE)),
            "options only ever ask for a new mount");
    message_write(call->reply, &request->base);
    return GRPC_OK;
}

static bool count_sent(void *peer, const uint8_t *bytes, size_t length)
{
    *(size_t *)peer += length;
    return true;
}

static void drop_message(int priority, const char *volume, const char *message)
{
}

/* The result, and what was kept, if the body arrives in pieces of that size. */
static GrpcStatus read_in_pieces(const Buffer *body, size_t piece, Buffer *kept)
{
    _cleanup_(message_reader_clear) MessageReader reader = {.type = &csi__publish_request__descriptor};
    ProtobufCMessage *message = NULL;
    GrpcStatus status = GRPC_OK;
    for (size_t at = 0; !status && at < body->length; at += piece)
        status = message_feed(&reader, (const uint8_t *)body->data + at, piece, NULL);
    status = status ? status : message_finish(&reader, &message, NULL);
    if (status)
        return status;
    status = echo_request(&(GrpcCall){.request = message, .reply = kept}, NULL);
    protobuf_c_message_free_unpacked(message, NULL);
    return status;
}

/* The input is tried as one call's body, and as all that a client sends after HTTP/2's preface. */
static void fuzz_grpc(const Buffer *input, const char *directory)
{
    _cleanup_(buffer_clear) Buffer whole = {0};
    _cleanup_(buffer_clear) Buffer bytewise = {0};
    require(read_in_pieces(input, input->length, &whole) == read_in_pieces(input, 1, &bytewise) &&
                whole.length == bytewise.length &&
                (!whole.data || memcmp(whole.data, bytewise.data, whole.length) == 0),
            "a body means the same however it is cut");

    static const char preface[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    static const GrpcMethod methods[] = {{"/echo", &csi__publish_request__descriptor, echo_request}, {0}};
    log_set_sink(drop_message);
    static const size_t pieces[] = {7, 8192};
    for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
        size_t piece = pieces[i];
        size_t sent = 0;
        _cleanup_(grpc_freep) GrpcConnection *connection = grpc_new(methods, NULL, count_sent, &sent);
        bool open = grpc_feed(connection, (const uint8_t *)preface, strlen(preface));
        require(open && sent > 0, "the preface is answered");
        for (size_t at = 0; open && at < input->length; at += piece)
            open = grpc_feed(connection, (const uint8_t *)input->data + at,
                             input->length - at < piece ? input->length - at : piece);
        if (open)
            grpc_take_leave(connection);
    }
    log_set_sink(NULL);
}

const FuzzTarget fuzz_targets[] = {
    {"config", fuzz_config},   {"kubeconfig", fuzz_kubeconfig},
    {"framing", fuzz_framing}, {"quantity", fuzz_quantity},
    {"ledger", fuzz_ledger},   {"patch", fuzz_patch},
    {"lvm", fuzz_lvm},         {"smart", fuzz_smart},
    {"grpc", fuzz_grpc},       {0},
};

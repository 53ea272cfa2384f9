/* The CSI service's framing, and its checks of names, paths and options. tests/e2e/csi.bats has the mounts.
 */
#include <string.h>
#include <sys/mount.h>

#include "csi/access.h"
#include "csi/device.h"
#include "csi/service.h"
#include "csi/target.h"
#include "tests/unit/support.h"

#define ID "11111111-2222-4333-8444-555555555555"
#define MAPPED_ID "11111111--2222--4333--8444--555555555555"
#define BYTES(text) (text), sizeof(text) - 1

/* Feeds it in pieces of that size. The result is NULL after a failure. */
static GrpcStatus read_body(const void *body, size_t length, size_t piece, Csi__PathRequest **ret)
{
    _cleanup_(message_reader_clear) MessageReader reader = {.type = &csi__path_request__descriptor};
    ProtobufCMessage *message = NULL;
    GrpcStatus status = GRPC_OK;
    for (size_t at = 0; !status && at < length; at += piece)
        status = message_feed(&reader, (const uint8_t *)body + at, length - at < piece ? length - at : piece,
                              NULL);
    status = status ? status : message_finish(&reader, &message, NULL);
    *ret = (Csi__PathRequest *)message;
    return status;
}

START_TEST(a_message_may_be_cut_anywhere_and_loses_its_unknown_fields)
{
    static const char body[] = "\0\0\0\0\x24"
                               "\x0a\x02id"
                               "\x18\xff\x7f"
                               "\x21-eight--"
                               "\x2d"
                               "four"
                               "\xa2\x06\x06secret"
                               "\x32\x00"
                               "\x12\x02/p";
    for (size_t piece = 1; piece < sizeof body; piece++) {
        Csi__PathRequest *request;
        ck_assert_int_eq(read_body(BYTES(body), piece, &request), GRPC_OK);
        ck_assert_str_eq(request->volume_id, "id");
        ck_assert_str_eq(request->path, "/p");
        ck_assert_uint_eq(request->base.n_unknown_fields, 0);
        csi__path_request__free_unpacked(request, NULL);
        ck_assert_int_eq(read_body(body, piece - 1, 1, &request), GRPC_INVALID_ARGUMENT);
    }
}
END_TEST

static const struct {
    const char *body;
    size_t length;
    GrpcStatus status;
} bad_bodies[] = {
    {BYTES("\0\0\x40\0\x01"), GRPC_RESOURCE_EXHAUSTED}, /* by its prefix alone */
    {BYTES("\0\xff\xff\xff\xff"), GRPC_RESOURCE_EXHAUSTED},
    {BYTES("\x01\0\0\0\0"), GRPC_UNIMPLEMENTED},
    {BYTES("\0\0\0\0\0\0\0\0\0\0"), GRPC_INVALID_ARGUMENT},   /* two messages */
    {BYTES("\0\0\0\0\x03\x0a\x02id"), GRPC_INVALID_ARGUMENT}, /* a field that outlasts its message */
    {BYTES("\0\0\0\0\x02\x00\x00"), GRPC_INVALID_ARGUMENT},   /* field 0 */
    {BYTES("\0\0\0\0\x01\x1b"), GRPC_INVALID_ARGUMENT},       /* a group */
    {BYTES("\0\0\0\0\x02\x08\x01"), GRPC_INVALID_ARGUMENT},   /* a number for a text */
    {BYTES("\0\0\0\0\x0c\x18\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"), GRPC_INVALID_ARGUMENT},
};

START_TEST(a_bad_body_is_refused)
{
    Csi__PathRequest *request;
    ck_assert_int_eq(read_body(bad_bodies[_i].body, bad_bodies[_i].length, 3, &request),
                     bad_bodies[_i].status);
}
END_TEST

START_TEST(only_an_unknown_field_may_fill_4_mib)
{
    /* Field 3, with a length of 4 MiB less these five bytes. */
    static const uint8_t start[] = {0, 0, 0x40, 0, 0, 0x1a, 0xfb, 0xff, 0xff, 0x01};
    size_t length = MESSAGE_PREFIX_SIZE + MESSAGE_LIMIT;
    _cleanup_free_ uint8_t *body = xcalloc(1, length);
    memcpy(body, start, sizeof start);

    Csi__PathRequest *request;
    ck_assert_int_eq(read_body(body, length, 1000, &request), GRPC_OK);
    csi__path_request__free_unpacked(request, NULL);
    body[MESSAGE_PREFIX_SIZE] = 0x12;
    ck_assert_int_eq(read_body(body, length, 1000, &request), GRPC_INVALID_ARGUMENT);
}
END_TEST

static bool collect(void *peer, const uint8_t *bytes, size_t length)
{
    buffer_append(peer, bytes, length);
    return true;
}

START_TEST(a_connection_begins_with_our_settings_and_ends_at_other_protocols)
{
    _cleanup_(buffer_clear) Buffer sent = {0};
    _cleanup_(grpc_freep) GrpcConnection *connection = grpc_new(service_methods, NULL, collect, &sent);
    ck_assert(grpc_feed(connection, NULL, 0));
    ck_assert_uint_ge(sent.length, 9);
    ck_assert_int_eq(sent.data[3], 4); /* the type of a SETTINGS frame */
    ck_assert(!grpc_feed(connection, (const uint8_t *)BYTES("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")));
}
END_TEST

START_TEST(a_change_shuts_out_only_changes_to_its_volume)
{
    VolumeLocks table = {.mutex = PTHREAD_MUTEX_INITIALIZER};
    VolumeLock locks[VOLUME_CALL_LIMIT], other;
    ck_assert_int_eq(volume_lock(&table, "a:" ID, true, &locks[0], NULL), GRPC_OK);
    ck_assert_int_eq(volume_lock(&table, "b:" ID, true, &other, NULL), GRPC_ABORTED);
    volume_unlock(&other);
    ck_assert_int_eq(volume_lock(&table, "a:99999999-2222-4333-8444-555555555555", true, &locks[1], NULL),
                     GRPC_OK);
    for (size_t i = 2; i < VOLUME_CALL_LIMIT; i++)
        ck_assert_int_eq(volume_lock(&table, "a:" ID, false, &locks[i], NULL), GRPC_OK);
    ck_assert_int_eq(volume_lock(&table, "a:" ID, false, &other, NULL), GRPC_UNAVAILABLE);
    volume_unlock(&locks[0]);
    ck_assert_int_eq(volume_lock(&table, "a:" ID, true, &other, NULL), GRPC_OK);
}
END_TEST

START_TEST(a_device_is_known_by_its_whole_name)
{
    ck_assert(thin_name_matches("group-localvol--" MAPPED_ID, ID));
    ck_assert(thin_name_matches("my--group---localvol--" MAPPED_ID, ID));
    ck_assert(!thin_name_matches("group-old--localvol--" MAPPED_ID, ID));
    ck_assert(!thin_name_matches("group-localvol--" MAPPED_ID "-real", ID));
    ck_assert(!thin_name_matches("group-localvol-" ID, ID));
    ck_assert(!thin_name_matches("-localvol--" MAPPED_ID, ID));
    ck_assert(!thin_name_matches(NULL, ID));
}
END_TEST

static GrpcStatus parse(const char *fs_type, const char *options, VolumeAccess *access, Error *error)
{
    Csi__VolumeCapability__Mount mount = CSI__VOLUME_CAPABILITY__MOUNT__INIT;
    Csi__Access mode = CSI__ACCESS__INIT;
    Csi__VolumeCapability capability = CSI__VOLUME_CAPABILITY__INIT;
    mount.fs_type = (char *)fs_type;
    mount.mount_flags = (char **)&options;
    mount.n_mount_flags = 1;
    mode.mode = CSI__ACCESS__MODE__SINGLE_NODE_WRITER;
    capability.mount = &mount;
    capability.access_mode = &mode;
    volume_access_clear(access);
    return volume_access_parse(&capability, access, error);
}

START_TEST(options_become_flags_and_data)
{
    _cleanup_(volume_access_clear) VolumeAccess access = {0};
    ck_assert_int_eq(parse("", "", &access, NULL), GRPC_OK);
    ck_assert_str_eq(access.fs_type, "ext4");
    ck_assert(access.flags == 0 && !access.data);

    ck_assert_int_eq(
        parse("xfs", "defaults,ro,noatime,_netdev,discard,context=\"a:b:c:s0:c1,c2\"", &access, NULL),
        GRPC_OK);
    ck_assert_uint_eq(access.flags, MS_RDONLY | MS_NOATIME);
    ck_assert_str_eq(access.data, "nouuid,discard,context=\"a:b:c:s0:c1,c2\"");
}
END_TEST

static const char *const bad_options[] = {
    "bind",
    "noatime,rbind",
    "move",
    "remount",
    "loop=secret",
    "offset=1",
    "X-mount.subdir=secret",
    "x-systemd.automount",
    "rshared",
    "private",
    "helper=secret",
    "logdev=secret",
    "journal_path=secret",
    "source=secret",
    "verity.hashdevice=secret",
    "usrjquota=\"a,journal_dev=secret,grpjquota=b\"",
    "context=\"secret",
    "=secret",
};

START_TEST(an_option_that_changes_what_is_mounted_is_refused)
{
    Error error;
    _cleanup_(volume_access_clear) VolumeAccess access = {0};
    ck_assert_int_eq(parse("ext4", bad_options[_i], &access, &error), GRPC_INVALID_ARGUMENT);
    ck_assert_ptr_null(strstr(error.message, "secret"));
}
END_TEST

START_TEST(a_capability_must_be_whole_and_fit_a_page)
{
    _cleanup_(volume_access_clear) VolumeAccess access = {0};
    _cleanup_free_ char *lengthy = xasprintf("commit=%04096d", 5);
    ck_assert_int_eq(parse("ext4", lengthy, &access, NULL), GRPC_INVALID_ARGUMENT);
    ck_assert_int_eq(parse("tmpfs", "", &access, NULL), GRPC_INVALID_ARGUMENT);

    Csi__Empty block = CSI__EMPTY__INIT;
    Csi__VolumeCapability__Mount mount = CSI__VOLUME_CAPABILITY__MOUNT__INIT;
    Csi__Access mode = CSI__ACCESS__INIT;
    Csi__VolumeCapability capability = CSI__VOLUME_CAPABILITY__INIT;
    volume_access_clear(&access);
    ck_assert_int_eq(volume_access_parse(NULL, &access, NULL), GRPC_INVALID_ARGUMENT);
    capability.block = &block;
    capability.access_mode = &mode;
    ck_assert_int_eq(volume_access_parse(&capability, &access, NULL), GRPC_INVALID_ARGUMENT);
    mode.mode = CSI__ACCESS__MODE__MULTI_NODE_READER_ONLY;
    ck_assert_int_eq(volume_access_parse(&capability, &access, NULL), GRPC_OK);
    ck_assert(access.flags == MS_RDONLY && !access.fs_type);
    capability.mount = &mount;
    ck_assert_int_eq(volume_access_parse(&capability, &access, NULL), GRPC_INVALID_ARGUMENT);
}
END_TEST

/* The kubelet's directory is "kubelet", a link to "real". */
static const struct {
    const char *path;
    GrpcStatus status;
    bool exists;
} paths[] = {
    {"kubelet/pods/file", GRPC_OK, true},
    {"real//pods/", GRPC_OK, true},
    {"kubelet/pods/new", GRPC_OK, false},
    {"kubelet/gone/new", GRPC_OK, false},
    {"kubelet", GRPC_INVALID_ARGUMENT, false},
    {"kubelet2/pods", GRPC_INVALID_ARGUMENT, false},
    {"kubelet/pods/..", GRPC_INVALID_ARGUMENT, false},
    {"kubelet/../real/pods", GRPC_INVALID_ARGUMENT, false},
    {"kubelet/.", GRPC_INVALID_ARGUMENT, false},
    {"kubelet/link", GRPC_INVALID_ARGUMENT, false},
    {"kubelet/link/file", GRPC_INVALID_ARGUMENT, false},
    {"kubelet/pods/file/new", GRPC_INVALID_ARGUMENT, false},
};

START_TEST(a_path_must_lie_plainly_below_the_kubelets_directory)
{
    scratch_file("real/pods/file", "");
    ck_assert_int_eq(symlink("real", scratch_path("kubelet")), 0);
    ck_assert_int_eq(symlink("pods", scratch_path("real/link")), 0);
    _cleanup_free_ char *base = realpath(scratch_path(""), NULL);
    _cleanup_free_ char *kubelet = path_join(base, "kubelet");
    _cleanup_free_ char *path = xasprintf("%s/%s", base, paths[_i].path);

    _cleanup_(target_close) Target target = TARGET_CLOSED;
    ck_assert_int_eq(target_open(kubelet, path, &target, NULL), paths[_i].status);
    if (paths[_i].status == GRPC_OK) {
        ck_assert_int_eq(target.fd >= 0, paths[_i].exists);
        ck_assert(!target.mounted);
        assert_contains(target.path, "/real/");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_message_may_be_cut_anywhere_and_loses_its_unknown_fields);
    tcase_add_loop_test(tests, a_bad_body_is_refused, 0, ARRAY_SIZE(bad_bodies));
    tcase_add_test(tests, only_an_unknown_field_may_fill_4_mib);
    tcase_add_test(tests, a_connection_begins_with_our_settings_and_ends_at_other_protocols);
    tcase_add_test(tests, a_change_shuts_out_only_changes_to_its_volume);
    tcase_add_test(tests, a_device_is_known_by_its_whole_name);
    tcase_add_test(tests, options_become_flags_and_data);
    tcase_add_loop_test(tests, an_option_that_changes_what_is_mounted_is_refused, 0, ARRAY_SIZE(bad_options));
    tcase_add_test(tests, a_capability_must_be_whole_and_fit_a_page);
    tcase_add_loop_test(tests, a_path_must_lie_plainly_below_the_kubelets_directory, 0, ARRAY_SIZE(paths));
}

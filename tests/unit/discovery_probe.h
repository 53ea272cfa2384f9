/* Shared by the tests of discovery/. What these return lives until the test ends. */
#pragma once

#include <fcntl.h>
#include <string.h>

#include "discovery/content.h"
#include "discovery/use.h"
#include "tests/unit/rig.h"

#define EXIT_SKIPPED 77 /* to automake */

static inline Host *test_host(void)
{
    static Host *host;
    Error error;
    if (!host)
        assert_ok(host_new(NULL, &host, &error), &error);
    return host;
}

static inline const Storage *probe(const char *path)
{
    static Storage probed[32];
    static size_t count;
    ck_assert_uint_lt(count, ARRAY_SIZE(probed));
    storage_probe(test_host(), path, &probed[count]);
    return &probed[count++];
}

static inline const Storage *probe_ok(const char *path)
{
    const Storage *storage = probe(path);
    ck_assert_msg(storage->finding.verdict == VERDICT_OK, "%s", storage->finding.detail);
    return storage;
}

static inline IdentityMatch match(const Storage *a, const Storage *b)
{
    return identity_compare(&a->identity, &b->identity);
}

static inline bool is_on(const Storage *upper, const Storage *lower)
{
    return text_list_contains(&upper->beneath, identity_key(&lower->identity));
}

static inline Finding use_of(const char *path)
{
    return use_check_afresh(test_host(), probe_ok(path), USE_TRY_EXCLUSIVE);
}

/* Asserts the verdict, and that the detail has `part` in it. */
#define assert_finding(call, expected, part) \
    ({ \
        _cleanup_(finding_clear) Finding finding_ = (call); \
        const char *detail_ = finding_.detail ? finding_.detail : ""; \
        ck_assert_msg(finding_.verdict == (expected) && strstr(detail_, (part)), "got %s: %s", \
                      verdict_reason(finding_.verdict)->name, detail_); \
    })

static inline void write_at(const char *path, uint64_t offset, const char *text)
{
    _cleanup_close_ int fd = open(path, O_WRONLY | O_SYNC | O_CLOEXEC);
    ck_assert_int_eq(pwrite(fd, text, strlen(text), (off_t)offset), (ssize_t)strlen(text));
}

static inline void write_table(const char *path, const char *script)
{
    rig_run("sh", "-c", "sfdisk -q --no-reread --no-tell-kernel \"$0\" <\"$1\"", path,
            scratch_file("table", script));
}

#include "pool/lvm/label.h"

#include <ctype.h>
#include <endian.h>
#include <fcntl.h>
#include <string.h>

#include "common/json.h"
#include "common/memory.h"
#include "discovery/path.h"
#include "pool/lvm/text.h"

#define SECTOR 512
#define ALIGNMENT 4096
#define TEXT_LIMIT (UINT64_C(16) << 20)
#define CHECKSUM_SEED 0xf597a6cf
#define CHECKSUM_POLYNOMIAL 0xedb88320

#define LABEL_SECTORS 4 /* any of which may have it */
#define LABEL_MAGIC "LABELONE"
#define LABEL_SECTOR_AT 8
#define LABEL_CHECKSUM_AT 16
#define LABEL_CONTENT_AT 20
#define LABEL_TYPE_AT 24
#define LABEL_TYPE "LVM2 001"
#define CONTENT_AREAS_AT 40
#define AREA_ENTRY_SIZE 16

#define HEADER_MAGIC_AT 4
#define HEADER_MAGIC " LVM2 x[5A%r0N*>"
#define HEADER_AREA_SIZE_AT 32
#define HEADER_TEXT_AT 40
#define HEADER_TEXT_SIZE_AT 48
#define HEADER_TEXT_CHECKSUM_AT 56
#define HEADER_FLAGS_AT 60
#define FLAG_IGNORED 1

static uint64_t number_at(const uint8_t *bytes, size_t offset, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, bytes + offset, size);
    return le64toh(number);
}

static uint32_t checksum_of(const uint8_t *bytes, size_t length)
{
    uint32_t sum = CHECKSUM_SEED;
    for (size_t i = 0; i < length; i++) {
        sum ^= bytes[i];
        for (unsigned bit = 0; bit < 8; bit++)
            sum = sum >> 1 ^ (sum & 1 ? CHECKSUM_POLYNOMIAL : 0);
    }
    return sum;
}

/* Returns -EBADMSG for a place beyond the device. */
static int read_bytes(int fd, uint64_t offset, size_t length, uint8_t *ret)
{
    size_t lead = offset % ALIGNMENT;
    size_t size = (lead + length + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (offset > INT64_MAX - TEXT_LIMIT * 2)
        return -EBADMSG;
    _cleanup_free_ uint8_t *bytes = must(aligned_alloc(ALIGNMENT, size + ALIGNMENT));
    ssize_t got = TEMP_FAILURE_RETRY(pread(fd, bytes, size, (off_t)(offset - lead)));
    if (got < (ssize_t)(lead + length))
        return got < 0 ? -errno : -EBADMSG;
    memcpy(ret, bytes + lead, length);
    return 0;
}

/* The area is a ring, after its header. */
static int read_text(int fd, uint64_t area, uint64_t offset, LvmLabel *label)
{
    if (label->text_size > TEXT_LIMIT || offset >= label->area_size)
        return -EBADMSG;
    size_t size = (size_t)label->text_size;
    size_t first = label->area_size - offset < size ? (size_t)(label->area_size - offset) : size;
    _cleanup_free_ uint8_t *text = xcalloc(size + 1, 1);
    int r = read_bytes(fd, area + offset, first, text);
    if (r >= 0 && first < size)
        r = read_bytes(fd, area + SECTOR, size - first, text + first);
    if (r >= 0 && checksum_of(text, size) == label->checksum)
        label->metadata = lvm_text_parse((const char *)text);
    return r < 0 || lvm_label_group(label, NULL) ? r : -EBADMSG;
}

static int read_area(int fd, uint64_t area, const LvmLabel *known, LvmLabel *label)
{
    uint8_t header[SECTOR] = {0};
    int r = read_bytes(fd, area, sizeof header, header);
    if (r < 0)
        return r;
    if (memcmp(header + HEADER_MAGIC_AT, HEADER_MAGIC, strlen(HEADER_MAGIC)) != 0 ||
        checksum_of(header + HEADER_MAGIC_AT, SECTOR - HEADER_MAGIC_AT) != number_at(header, 0, 4))
        return -EBADMSG;

    uint64_t offset = number_at(header, HEADER_TEXT_AT, 8);
    if (offset == 0 || number_at(header, HEADER_FLAGS_AT, 4) & FLAG_IGNORED)
        return 0;
    label->area_size = number_at(header, HEADER_AREA_SIZE_AT, 8);
    label->text_size = number_at(header, HEADER_TEXT_SIZE_AT, 8);
    label->checksum = (uint32_t)number_at(header, HEADER_TEXT_CHECKSUM_AT, 4);
    if (!known || !known->metadata || known->checksum != label->checksum ||
        known->text_size != label->text_size)
        return read_text(fd, area, offset, label);
    label->metadata = json_incref(known->metadata);
    return 0;
}

/* After the UUID come two lists that end in zeros: the data areas, and the metadata areas. */
static int read_content(int fd, const uint8_t *sector, const LvmLabel *known, LvmLabel *label)
{
    size_t at = (size_t)number_at(sector, LABEL_CONTENT_AT, 4);
    if (at > SECTOR - CONTENT_AREAS_AT)
        return -EBADMSG;
    memcpy(label->uuid, sector + at, LVM_UUID_LENGTH);

    int r = 0;
    unsigned list = 0;
    for (at += CONTENT_AREAS_AT; r >= 0 && list < 2 && at + AREA_ENTRY_SIZE <= SECTOR;
         at += AREA_ENTRY_SIZE) {
        uint64_t area = number_at(sector, at, 8);
        list += area == 0;
        label->area_count += list == 1 && area != 0;
        if (list == 1 && area != 0 && !label->metadata)
            r = read_area(fd, area, known, label);
    }
    return r;
}

static bool is_label(const uint8_t *sector, size_t index)
{
    return memcmp(sector, LABEL_MAGIC, strlen(LABEL_MAGIC)) == 0 &&
           memcmp(sector + LABEL_TYPE_AT, LABEL_TYPE, strlen(LABEL_TYPE)) == 0 &&
           number_at(sector, LABEL_SECTOR_AT, 8) == index &&
           checksum_of(sector + LABEL_CONTENT_AT, SECTOR - LABEL_CONTENT_AT) ==
               number_at(sector, LABEL_CHECKSUM_AT, 4);
}

int lvm_label_read(int fd, const char *node, const LvmLabel *known, LvmLabel *label, Error *error)
{
    _cleanup_close_ int direct = path_reopen(fd, O_RDONLY | O_DIRECT);
    if (direct < 0)
        return error_set(error, errno, "cannot open %s", node);

    uint8_t sectors[LABEL_SECTORS][SECTOR] = {0};
    int r = read_bytes(direct, 0, sizeof sectors, (uint8_t *)sectors);
    if (r == -EBADMSG)
        return 0;
    for (size_t i = 0; r >= 0 && i < LABEL_SECTORS && !*label->uuid; i++)
        if (is_label(sectors[i], i))
            r = read_content(direct, sectors[i], known, label);
    if (r == -EBADMSG)
        return error_say(error, r, "the LVM metadata on %s is damaged", node);
    return r < 0 ? error_set(error, r, "cannot read %s", node) : 0;
}

void lvm_label_clear(LvmLabel *label)
{
    json_decref(label->metadata);
    *label = (LvmLabel){0};
}

json_t *lvm_label_group(const LvmLabel *label, const char **ret_name)
{
    const char *name;
    json_t *section;
    json_object_foreach(label->metadata, name, section) {
        if (!json_is_object(section))
            continue;
        if (ret_name)
            *ret_name = name;
        return section;
    }
    return NULL;
}

bool lvm_uuid_read(const json_t *section, char ret[LVM_UUID_LENGTH + 1])
{
    size_t length = 0;
    const char *text = json_text_in(section, "id", NULL);
    for (; text && *text && length < LVM_UUID_LENGTH; text++)
        if (isalnum((unsigned char)*text) || *text == '!' || *text == '#')
            ret[length++] = *text;
    ret[length] = '\0';
    return length == LVM_UUID_LENGTH;
}

#include "connectors/formats/avro/container.h"

#include <endian.h>
#include <snappy-c.h>
#include <zlib.h>
#include <zstd.h>

#include "connectors/formats/binary/codec.h"

#define MAGIC "Obj\x01"
#define TABLE_ENTRY "tailrace.table"

enum { STEP = 256 << 10 };

/* Each stops once `out` is past the limit. False if the bytes are damaged. */
static bool inflate_all(tr_bytes stored, tr_buffer *out)
{
    z_stream stream = {.next_in = (Bytef *)stored.data, .avail_in = (uInt)stored.length};
    int status = inflateInit2(&stream, -MAX_WBITS);
    while (status == Z_OK && out->length <= TR_AVRO_BLOCK_LIMIT) {
        stream.next_out = (Bytef *)tr_buffer_reserve(out, STEP);
        stream.avail_out = STEP;
        status = inflate(&stream, Z_NO_FLUSH);
        out->length += STEP - stream.avail_out;
    }
    inflateEnd(&stream);
    return status == Z_STREAM_END;
}

static bool unzstd_all(tr_bytes stored, tr_buffer *out)
{
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_inBuffer in = {stored.data, stored.length, 0};
    size_t status = 1;
    for (bool more = true; more && !ZSTD_isError(status) && out->length <= TR_AVRO_BLOCK_LIMIT;) {
        ZSTD_outBuffer room = {tr_buffer_reserve(out, STEP), STEP, 0};
        status = ZSTD_decompressStream(stream, &room, &in);
        out->length += room.pos;
        more = in.pos < in.size || (status && room.pos == STEP);
    }
    ZSTD_freeDStream(stream);
    return status == 0;
}

/* A checksum of the records follows. */
static bool unsnap_all(tr_bytes stored, tr_buffer *out)
{
    uint32_t checksum;
    size_t size = stored.length - sizeof checksum, length = 0;
    if (stored.length < sizeof checksum || snappy_uncompressed_length(stored.data, size, &length) != SNAPPY_OK ||
        length > TR_AVRO_BLOCK_LIMIT ||
        snappy_uncompress(stored.data, size, tr_buffer_reserve(out, length), &length) != SNAPPY_OK)
        return false;
    out->length = length;
    memcpy(&checksum, (const char *)stored.data + size, sizeof checksum);
    return be32toh(checksum) == crc32(0, (const Bytef *)out->data, (uInt)length);
}

static const struct {
    const char *name;
    bool (*expand)(tr_bytes stored, tr_buffer *out);
} compressions[] = {
    {"null", NULL},
    {"deflate", inflate_all},
    {"zstandard", unzstd_all},
    {"snappy", unsnap_all},
};

static bool is_text(tr_bytes bytes, const char *text)
{
    return tr_bytes_order(bytes, tr_bytes_of(text)) == 0;
}

static bool take_sized(tr_byte_cursor *in, tr_bytes *bytes)
{
    int64_t length = 0;
    return tr_take_zigzag(in, &length) && tr_take_bytes(in, (uint64_t)length, bytes);
}

static bool take_entries(tr_byte_cursor *in, tr_avro_header *header, tr_bytes *compression)
{
    for (int64_t count = 1, size; count;) {
        if (!tr_take_zigzag(in, &count) || (count < 0 && !tr_take_zigzag(in, &size)))
            return false;
        for (int64_t left = count; left; left += left < 0 ? 1 : -1) {
            tr_bytes key, value;
            if (!take_sized(in, &key) || !take_sized(in, &value))
                return false;
            if (is_text(key, "avro.schema"))
                header->schema = value;
            else if (is_text(key, "avro.codec"))
                *compression = value;
            else if (is_text(key, TABLE_ENTRY))
                header->table = value;
        }
    }
    return true;
}

int tr_avro_take_header(tr_byte_cursor *in, tr_avro_header *header, tr_error *error)
{
    size_t available = (size_t)(in->end - in->at);
    tr_bytes magic, sync, compression = tr_bytes_of("null");
    *header = (tr_avro_header){0};
    if (!tr_take_bytes(in, strlen(MAGIC), &magic))
        return 0;
    if (!is_text(magic, MAGIC))
        return tr_fail(error, TR_DATA, "it does not start as an Avro file does; see `format`");
    if (!take_entries(in, header, &compression) || !tr_take_bytes(in, TR_AVRO_SYNC_SIZE, &sync))
        return available <= 2 * (size_t)TR_SCHEMA_SIZE_LIMIT
                   ? 0
                   : tr_fail(error, TR_DATA, "its header is damaged, or larger than the limit of %d MiB",
                             TR_SCHEMA_SIZE_LIMIT >> 19);
    memcpy(header->sync, sync.data, sync.length);
    for (; header->compression < (int)TR_COUNT(compressions); header->compression++) {
        if (is_text(compression, compressions[header->compression].name))
            return 1;
    }
    return tr_fail(error, TR_DATA,
                   "it is compressed with %.*s, which tailrace does not read; use deflate, snappy or zstandard",
                   (int)TR_MIN(compression.length, 20), compression.length ? (const char *)compression.data : "");
}

int tr_avro_take_block(tr_byte_cursor *in, const tr_avro_header *header, tr_avro_block *block, tr_error *error)
{
    int64_t size = 0;
    tr_bytes sync;
    bool counted = tr_take_zigzag(in, &block->count) && tr_take_zigzag(in, &size);
    if (!counted && in->at == in->end)
        return 0;
    if (!counted || block->count < 0 || block->count > TR_AVRO_BLOCK_LIMIT || size < 0 || size > TR_AVRO_BLOCK_LIMIT)
        return tr_fail(error, TR_DATA, "a block is damaged, or larger than the limit of %d MiB",
                       TR_AVRO_BLOCK_LIMIT >> 20);
    if (!tr_take_bytes(in, (uint64_t)size, &block->stored) || !tr_take_bytes(in, TR_AVRO_SYNC_SIZE, &sync))
        return 0;
    return memcmp(sync.data, header->sync, sync.length) == 0
               ? 1
               : tr_fail(error, TR_DATA, "a block is damaged: it does not end in the file's marker");
}

int tr_avro_expand(const tr_avro_header *header, tr_bytes stored, tr_buffer *room, tr_bytes *records, tr_error *error)
{
    *records = stored;
    if (!compressions[header->compression].expand)
        return 0;
    room->length = 0;
    if (!compressions[header->compression].expand(stored, room) || room->length > TR_AVRO_BLOCK_LIMIT)
        return tr_fail(error, TR_DATA, "a block is damaged, or expands past the limit of %d MiB",
                       TR_AVRO_BLOCK_LIMIT >> 20);
    *records = tr_buffer_bytes(room);
    return 0;
}

static void add_sized(tr_buffer *out, tr_bytes bytes)
{
    tr_add_zigzag(out, (int64_t)bytes.length);
    tr_buffer_add(out, bytes.data, bytes.length);
}

void tr_avro_add_header(tr_buffer *out, const tr_avro_header *header)
{
    const tr_bytes entries[] = {tr_bytes_of("avro.schema"), header->schema,           tr_bytes_of("avro.codec"),
                                tr_bytes_of("null"),        tr_bytes_of(TABLE_ENTRY), header->table};
    tr_buffer_add_string(out, MAGIC);
    tr_add_zigzag(out, TR_COUNT(entries) / 2);
    for (size_t i = 0; i < TR_COUNT(entries); i++)
        add_sized(out, entries[i]);
    tr_add_zigzag(out, 0);
    tr_buffer_add(out, header->sync, sizeof header->sync);
}

void tr_avro_add_block(tr_buffer *out, const uint8_t sync[TR_AVRO_SYNC_SIZE], tr_avro_block block)
{
    tr_add_zigzag(out, block.count);
    add_sized(out, block.stored);
    tr_buffer_add(out, sync, TR_AVRO_SYNC_SIZE);
}

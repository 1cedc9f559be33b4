#include "connectors/mysql/binlog/events.h"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

enum { CHECKSUM_SIZE = 4, LENGTH_OFFSET = 9 };

int tr_my_malformed(const char *what, tr_error *error)
{
    return tr_fail(error, TR_DATA, "the binary log has a malformed %s", what);
}

int tr_my_event_read(tr_bytes raw, bool *checksummed, tr_my_event *event, tr_error *error)
{
    tr_my_bytes bytes = tr_my_bytes_of(raw.data, raw.length);
    event->time = (uint32_t)tr_my_little(&bytes, 4);
    event->type = (uint8_t)tr_my_little(&bytes, 1);
    event->server_id = (uint32_t)tr_my_little(&bytes, 4);
    uint64_t length = tr_my_little(&bytes, 4);
    event->end = (uint32_t)tr_my_little(&bytes, 4);
    event->flags = (uint16_t)tr_my_little(&bytes, 2);
    bool is_format = event->type == TR_MY_FORMAT;
    size_t trailer = is_format ? CHECKSUM_SIZE + 1 : *checksummed ? CHECKSUM_SIZE : 0;
    event->body = tr_my_take(&bytes, tr_my_left(&bytes) - trailer);
    if (bytes.overrun || length != raw.length)
        return tr_my_malformed("event", error);
    if (is_format)
        *checksummed = tr_my_little(&bytes, 1) == 1;
    else if (trailer && tr_my_little(&bytes, CHECKSUM_SIZE) != crc32_z(0, raw.data, raw.length - CHECKSUM_SIZE))
        return tr_fail(error, TR_DATA, "an event of the binary log does not match its checksum");
    return 0;
}

bool tr_my_event_is_harmless(const tr_my_event *event)
{
    /* A stop, a statement's variables and files, comments, group replication's records, and MariaDB's own markers. */
    static const uint8_t types[] = {3, 5, 9, 11, 13, 14, 17, 28, 29, 36, 37, 41, 160, 161, 163, 164};
    enum { IGNORABLE = 0x80 };
    return (event->flags & IGNORABLE) || memchr(types, event->type, sizeof types);
}

static void read_mariadb_beginning(const tr_my_event *event, tr_my_bytes *bytes, tr_my_beginning *beginning)
{
    enum { STANDALONE = 1, HAS_COMMIT_ID = 2, PREPARES_XA = 64, COMPLETES_XA = 128 };
    enum { STARTS_ALTER = 2, UNDOES_ALTER = 8 };
    tr_my_gtid *id = &beginning->id;
    id->of_mariadb = true;
    id->first = id->last = tr_my_little(bytes, 8);
    id->domain = (uint32_t)tr_my_little(bytes, 4);
    id->server = event->server_id;
    uint64_t flags = tr_my_little(bytes, 1);
    beginning->is_transaction = !(flags & STANDALONE);
    beginning->is_xa = flags & PREPARES_XA;
    tr_my_take(bytes, flags & HAS_COMMIT_ID ? 8 : 0);
    if (!(flags & (PREPARES_XA | COMPLETES_XA)) && tr_my_left(bytes))
        beginning->is_void = tr_my_little(bytes, 1) & (STARTS_ALTER | UNDOES_ALTER);
}

static void read_mysql_beginning(tr_my_bytes *bytes, tr_my_beginning *beginning)
{
    enum { CLOCK_SIZE = 17, TIME_SIZE = 7 };
    tr_my_take(bytes, 1);
    for (size_t i = 0; i < sizeof beginning->id.uuid; i++)
        beginning->id.uuid[i] = (uint8_t)tr_my_little(bytes, 1);
    beginning->id.first = beginning->id.last = tr_my_little(bytes, 8);
    if (tr_my_left(bytes) < CLOCK_SIZE + TIME_SIZE)
        return;
    tr_my_take(bytes, CLOCK_SIZE);
    /* The top bit says that the time at the first server follows. It is 0 if that server was too old to tell. */
    uint64_t time = tr_my_little(bytes, TIME_SIZE), original = time >> 55 ? tr_my_little(bytes, TIME_SIZE) : 0;
    beginning->time_us = (int64_t)(original ? original : time & ((UINT64_C(1) << 55) - 1));
}

/* Each field follows its number. */
static void read_tagged_beginning(tr_my_bytes *bytes, tr_my_beginning *beginning)
{
    enum { UUID = 1, NUMBER, TAG, TIME = 6, ORIGINAL_TIME };
    tr_my_gtid *id = &beginning->id;
    for (int i = 0; i < 3; i++) /* the version, the size, and the last field that a reader must know */
        tr_my_varying(bytes);
    for (uint64_t field; tr_my_left(bytes) && (field = tr_my_varying(bytes)) <= ORIGINAL_TIME;) {
        uint64_t value = tr_my_varying(bytes);
        if (field == UUID) {
            for (size_t i = 0; i < sizeof id->uuid; i++)
                id->uuid[i] = (uint8_t)(i ? tr_my_varying(bytes) : value);
        } else if (field == NUMBER) {
            id->first = id->last = value >> 1;
        } else if (field == TAG) {
            tr_my_bytes tag = tr_my_take(bytes, value > TR_MY_TAG_LIMIT ? UINT64_MAX : value);
            memcpy(id->tag, tag.at, tr_my_left(&tag));
        } else if (field >= TIME && value) {
            beginning->time_us = (int64_t)(value & INT64_MAX);
        }
    }
}

int tr_my_beginning_read(const tr_my_event *event, tr_my_beginning *beginning, tr_error *error)
{
    tr_my_bytes bytes = event->body;
    *beginning = (tr_my_beginning){.time_us = event->time * INT64_C(1000000)};
    if (event->type == TR_MY_MARIADB_GTID)
        read_mariadb_beginning(event, &bytes, beginning);
    else if (event->type == TR_MY_TAGGED_GTID)
        read_tagged_beginning(&bytes, beginning);
    else
        read_mysql_beginning(&bytes, beginning);
    return bytes.overrun ? tr_my_malformed("GTID", error) : 0;
}

/* The two that matter come before any whose length is not known here. */
static tr_my_bytes read_databases(tr_my_bytes bytes)
{
    enum { MOST_LISTED = 16 };
    uint64_t count = tr_my_little(&bytes, 1);
    tr_my_bytes names = {bytes.at, bytes.at};
    for (uint64_t i = 0; i < count && count <= MOST_LISTED; i++) {
        const uint8_t *end = memchr(names.end, 0, (size_t)(bytes.end - names.end));
        if (!end || end == names.end)
            return (tr_my_bytes){0};
        names.end = end + 1;
    }
    return names.end > names.at ? names : (tr_my_bytes){0};
}

/* A variable does not say its size, so nothing can be read after one that is not known. */
static void read_variables(tr_my_bytes bytes, tr_my_statement *statement)
{
    enum { FLAGS, SQL_MODE, AUTO_INCREMENT = 3, CHARSET, TIME_ZONE, CATALOG, LOCALE, DATABASE_CHARSET, UPDATED_TABLES };
    enum { INVOKER = 11, DATABASES };
    enum { STRICT_MODES = 3 << 21 };
    static const uint8_t sizes[] = {[FLAGS] = 4,  [SQL_MODE] = 8,         [AUTO_INCREMENT] = 4, [CHARSET] = 6,
                                    [LOCALE] = 2, [DATABASE_CHARSET] = 2, [UPDATED_TABLES] = 8};
    while (tr_my_left(&bytes)) {
        uint64_t code = tr_my_little(&bytes, 1), size = code < TR_COUNT(sizes) ? sizes[code] : 0;
        int texts = code == INVOKER ? 2 : code == TIME_ZONE || code == CATALOG;
        if (code == DATABASES)
            statement->databases = read_databases(bytes);
        if (!size && !texts)
            return;
        tr_my_bytes value = tr_my_take(&bytes, size);
        while (texts--)
            tr_my_take(&bytes, tr_my_little(&bytes, 1));
        if (code == CHARSET)
            statement->collation = (uint32_t)tr_my_little(&value, 2);
        if (code == SQL_MODE)
            statement->strict = tr_my_little(&value, 8) & STRICT_MODES;
    }
}

int tr_my_statement_read(const tr_my_event *event, tr_arena *scratch, tr_my_statement *statement, tr_error *error)
{
    enum { LOAD_FIELDS_SIZE = 13 };
    tr_my_bytes bytes = event->body;
    *statement = (tr_my_statement){(uint32_t)tr_my_little(&bytes, 4)};
    tr_my_take(&bytes, 4); /* how long it ran */
    uint64_t database_length = tr_my_little(&bytes, 1);
    tr_my_take(&bytes, 2); /* its error */
    uint64_t variables_length = tr_my_little(&bytes, 2);
    tr_my_take(&bytes, event->type == TR_MY_LOAD_QUERY ? LOAD_FIELDS_SIZE : 0);
    read_variables(tr_my_take(&bytes, variables_length), statement);
    statement->database = tr_my_take(&bytes, database_length);
    tr_my_take(&bytes, 1);
    statement->text = bytes;
    if (bytes.overrun)
        return tr_my_malformed("statement", error);
    return event->type == TR_MY_ZIPPED_QUERY ? tr_my_inflate(&statement->text, false, scratch, error) : 0;
}

int tr_my_rows_read(const tr_my_event *event, tr_my_rows *rows, tr_error *error)
{
    enum { ENDS_STATEMENT = 1, WIDTH_LIMIT = 1 << 16 };
    uint8_t type = event->type;
    uint8_t first = type >= TR_MY_ZIPPED_WRITE_ROWS      ? TR_MY_ZIPPED_WRITE_ROWS
                    : type >= TR_MY_ZIPPED_WRITE_ROWS_V1 ? TR_MY_ZIPPED_WRITE_ROWS_V1
                    : type >= TR_MY_WRITE_ROWS           ? TR_MY_WRITE_ROWS
                                                         : TR_MY_WRITE_ROWS_V1;
    tr_my_bytes bytes = event->body;
    rows->zipped = type >= TR_MY_ZIPPED_WRITE_ROWS_V1;
    rows->partial_json = type == TR_MY_PARTIAL_JSON_ROWS;
    rows->kind = rows->partial_json ? TR_MY_UPDATES : type - first;
    rows->table_id = tr_my_little(&bytes, 6);
    rows->ends_statement = tr_my_little(&bytes, 2) & ENDS_STATEMENT;
    if (first == TR_MY_WRITE_ROWS || first == TR_MY_ZIPPED_WRITE_ROWS)
        tr_my_take(&bytes, tr_my_little(&bytes, 2) - 2);
    rows->width = tr_my_packed(&bytes);
    rows->present[0] = tr_my_take(&bytes, (rows->width + 7) / 8).at;
    rows->present[1] = rows->kind == TR_MY_UPDATES ? tr_my_take(&bytes, (rows->width + 7) / 8).at : rows->present[0];
    rows->data = bytes;
    return bytes.overrun || rows->width > WIDTH_LIMIT ? tr_my_malformed("row event", error) : 0;
}

int tr_my_rows_keep(tr_my_rows *rows, tr_arena *arena, tr_error *error)
{
    if (rows->zipped)
        return tr_my_inflate(&rows->data, false, arena, error);
    rows->data = tr_my_bytes_of(tr_my_string(rows->data, arena), tr_my_left(&rows->data));
    return 0;
}

int tr_my_inflate(tr_my_bytes *bytes, bool is_column, tr_arena *arena, tr_error *error)
{
    enum { LENGTH_SIZE_BITS = 7, UNWRAPPED = 8, BEST_RATIO = 1032 };
    uint64_t header = tr_my_little(bytes, 1), length = tr_my_big(bytes, header & LENGTH_SIZE_BITS);
    if (is_column && !header)
        return 0;
    z_stream stream = {.next_in = bytes->at, .avail_in = (uInt)tr_my_left(bytes), .avail_out = (uInt)length};
    if (bytes->overrun || length > TR_MY_EVENT_LIMIT || length / BEST_RATIO > tr_my_left(bytes) ||
        inflateInit2(&stream, is_column && (header & UNWRAPPED) ? -MAX_WBITS : MAX_WBITS) != Z_OK)
        return tr_my_malformed("compressed value", error);
    stream.next_out = tr_arena_take(arena, length + 1);
    *bytes = tr_my_bytes_of(stream.next_out, length);
    bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_out;
    inflateEnd(&stream);
    return whole ? 0 : tr_my_malformed("compressed value", error);
}

TR_DEFINE_AUTO(ZSTD_DCtx, ZSTD_freeDCtx)

/* Visits the whole events at the start of `pending`, and removes them. */
static int visit_whole(tr_buffer *pending, tr_my_event_visitor *visit, void *context, tr_error *error)
{
    tr_my_bytes bytes = tr_my_bytes_of(pending->data, pending->length);
    while (tr_my_left(&bytes) >= TR_MY_HEADER_SIZE) {
        uint64_t length = tr_my_little(&(tr_my_bytes){bytes.at + LENGTH_OFFSET, bytes.end}, 4);
        if (length > TR_MY_EVENT_LIMIT)
            return tr_my_malformed("compressed transaction", error);
        if (length > tr_my_left(&bytes))
            break;
        tr_my_event event;
        TR_TRY(tr_my_event_read((tr_bytes){tr_my_take(&bytes, length).at, length}, &(bool){false}, &event, error));
        TR_TRY(event.type == TR_MY_PAYLOAD ? tr_my_malformed("compressed transaction", error)
                                           : visit(context, &event, error));
    }
    if ((const char *)bytes.at != pending->data)
        memmove(pending->data, bytes.at, pending->length = tr_my_left(&bytes));
    return 0;
}

int tr_my_payload_each(const tr_my_event *event, tr_my_event_visitor *visit, void *context, tr_error *error)
{
    enum { COMPRESSION_FIELD = 2, ZSTD_METHOD = 0, STEP = 64 << 10 };
    tr_my_bytes bytes = event->body;
    bool compressed = true;
    for (uint64_t field; (field = tr_my_packed(&bytes));) {
        tr_my_bytes value = tr_my_take(&bytes, tr_my_packed(&bytes));
        compressed &= field != COMPRESSION_FIELD || tr_my_packed(&value) == ZSTD_METHOD;
    }
    TR_AUTO(tr_buffer) pending = {0};
    TR_AUTO(ZSTD_DCtx) *unpacker = ZSTD_createDCtx();
    ZSTD_inBuffer in = {bytes.at, tr_my_left(&bytes)};
    for (bool more = true; more;) {
        ZSTD_outBuffer out = {tr_buffer_reserve(&pending, STEP), STEP};
        if (!compressed) {
            out.pos = TR_MIN(in.size - in.pos, (size_t)STEP);
            memcpy(out.dst, bytes.at + in.pos, out.pos);
            in.pos += out.pos;
        } else if (ZSTD_isError(ZSTD_decompressStream(unpacker, &out, &in))) {
            return tr_my_malformed("compressed transaction", error);
        }
        pending.length += out.pos;
        TR_TRY(visit_whole(&pending, visit, context, error));
        more = in.pos < in.size || out.pos == out.size;
    }
    return pending.length || bytes.overrun ? tr_my_malformed("compressed transaction", error) : 0;
}

/* libFuzzer's entry to the decoder of MySQL's binary log. An input is a run of events; its first byte picks the
 * options.
 */
#include "connectors/formats/mysql_ddl.h"
#include "connectors/mysql/types/table_map.h"
#include "core/types/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef struct {
    tr_arena arena;
    tr_my_charsets charsets;
    tr_my_mapping mapping;
    bool of_mariadb;
    tr_my_gtids gtids;
    tr_my_table_map map;
    tr_table table;
    const tr_my_reader *readers; /* NULL until a table map is read */
} reader;

static int ask(TR_UNUSED void *context, TR_UNUSED const char *charset, tr_bytes character, tr_buffer *out,
               TR_UNUSED tr_error *error)
{
    tr_buffer_add_string(out, *(const uint8_t *)character.data == 0xff ? "" : "é");
    return 0;
}

static void add_charsets(tr_my_charsets *charsets)
{
    static const struct {
        const char *name;
        uint32_t collation, widest;
    } known[] = {{"utf8mb4", 45, 4}, {"utf8mb4", 46, 4}, {"utf8mb4", 255, 4}, {"binary", 63, 1},
                 {"latin1", 8, 1},   {"sjis", 13, 2},    {"ujis", 12, 3},     {"gb18030", 248, 4},
                 {"utf16", 54, 4},   {"utf32", 60, 4},   {"utf8mb3", 33, 3}};
    charsets->ask = ask;
    for (size_t i = 0; i < TR_COUNT(known); i++)
        tr_my_charsets_add(charsets, known[i].collation, known[i].name, known[i].name, known[i].widest);
}

/* The definition also goes through its stored form, which must give the same rows. */
static int take_map(reader *self, const tr_my_event *event, tr_error *error)
{
    tr_my_map_heading heading;
    tr_my_definition earlier = self->readers ? self->map.definition : (tr_my_definition){0},
                     *now = &self->map.definition;
    self->readers = NULL;
    TR_TRY(tr_my_map_heading_read(event, &heading, error));
    TR_TRY(tr_my_table_map_read(heading.rest, self->of_mariadb, &self->charsets, &self->arena, &self->map, error));
    earlier.id = 1;
    tr_my_definition_follow(now, &earlier, true, &self->arena);
    TR_AUTO(json_t) *stored = tr_my_definition_to_json(now);
    if (!tr_my_same_rows(tr_my_definition_from_json(stored, &self->arena), now))
        abort();
    self->table = (tr_table){0};
    tr_my_describe(&self->table, now, &self->mapping, &self->charsets, &self->arena);
    self->readers = tr_my_readers(now, &self->table, &self->mapping, &self->charsets, &self->arena);
    return 0;
}

/* Every cell is printed, and text must be UTF-8. */
static int take_rows(reader *self, const tr_my_event *event, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) text = {0};
    tr_my_rows rows;
    TR_TRY(tr_my_rows_read(event, &rows, error));
    TR_TRY(tr_my_rows_check(&rows, &self->map, error));
    TR_TRY(rows.zipped ? tr_my_rows_keep(&rows, &arena, error) : 0);
    tr_my_bytes *values = TR_NEW(&arena, tr_my_bytes, self->table.column_count);
    tr_value *cells = TR_NEW(&arena, tr_value, self->table.column_count);
    for (bool is_new = false; tr_my_left(&rows.data); is_new = !is_new) {
        TR_AUTO(tr_arena) scratch = {0};
        TR_TRY(tr_my_row_split(&rows, is_new, &self->map, values, &scratch, error));
        TR_TRY(tr_my_row_decode(&self->map, self->readers, values, cells, &scratch, error));
        for (uint32_t i = 0; i < self->table.column_count; i++) {
            text.length = 0;
            if (cells[i].state != TR_NULL)
                tr_text_print(&text, self->table.columns[i].type, &cells[i]);
            if (!tr_utf8_valid(tr_buffer_string(&text), text.length))
                abort();
        }
    }
    return 0;
}

static int take_statement(reader *self, const tr_my_event *event, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    tr_my_statement statement;
    tr_ddl_steps steps = {0};
    TR_TRY(tr_my_statement_read(event, &arena, &statement, error));
    const char *sql = tr_my_string(statement.text, &arena);
    tr_mysql_ddl_read(sql, &arena, &steps);
    free(steps.items);
    tr_my_gtids_parse(&self->gtids, sql);
    return 0;
}

/* An event that is refused does not end the input. */
static int take_event(void *context, const tr_my_event *event, tr_error *error)
{
    reader *self = context;
    tr_my_beginning beginning;
    uint8_t type = event->type;
    if (type == TR_MY_TABLE_MAP)
        take_map(self, event, error);
    else if (tr_my_event_has_rows(type) && self->readers)
        take_rows(self, event, error);
    else if (type == TR_MY_QUERY || type == TR_MY_ZIPPED_QUERY || type == TR_MY_LOAD_QUERY)
        take_statement(self, event, error);
    else if (type == TR_MY_PAYLOAD)
        tr_my_payload_each(event, take_event, self, error);
    else if (type == TR_MY_PREVIOUS_GTIDS)
        tr_my_gtids_decode(&self->gtids, event->body);
    else if (!tr_my_event_is_harmless(event) && tr_my_beginning_read(event, &beginning, error) == 0 &&
             beginning.id.first)
        tr_my_gtids_add(&self->gtids, &beginning.id);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    enum { LENGTH_OFFSET = 9 };
    tr_my_bytes input = tr_my_bytes_of(data, size);
    uint64_t options = tr_my_little(&input, 1);
    reader self = {
        .of_mariadb = options & 1,
        .mapping = {options & 2 ? TR_DEBEZIUM : TR_NATIVE, .zero_dates = options / 4 % 3, .times = options / 64}};
    bool checksummed = false;
    add_charsets(&self.charsets);
    while (tr_my_left(&input) >= TR_MY_HEADER_SIZE) {
        uint64_t length = tr_my_little(&(tr_my_bytes){input.at + LENGTH_OFFSET, input.end}, 4);
        length = TR_MIN(TR_MAX(length, (uint64_t)TR_MY_HEADER_SIZE), tr_my_left(&input));
        TR_AUTO(char) *alone = memcpy(tr_alloc(length), tr_my_take(&input, length).at, length);
        tr_my_event event;
        tr_error error;
        if (tr_my_event_read((tr_bytes){alone, length}, &checksummed, &event, &error) == 0)
            take_event(&self, &event, &error);
    }
    TR_AUTO(tr_buffer) set = {0};
    tr_my_gtids_print(&set, self.gtids.items, self.gtids.count);
    tr_my_gtids_encode(&set, &self.gtids);
    tr_my_gtids_clear(&self.gtids);
    tr_my_charsets_clear(&self.charsets);
    tr_arena_free(&self.arena);
    return 0;
}

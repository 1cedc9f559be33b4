#include "connectors/formats/envelope.h"

#include "connectors/formats/connect.h"

#define FIELD(type, optional, name) "{\"type\":\"" #type "\",\"optional\":" #optional ",\"field\":\"" #name "\"}"

/* clang-format off */
#define LIST(type, name) \
    "{\"type\":\"array\",\"items\":{\"type\":\"" #type "\",\"optional\":false},\"optional\":true,\"field\":\"" name "\"}"

#define NATIVE_FIELDS(more) \
    "{\"type\":\"struct\",\"fields\":[" \
        FIELD(string, true, db) "," FIELD(string, true, schema) "," FIELD(string, false, table) "," \
        LIST(string, "primary_keys") "," FIELD(int64, true, ts_ms) "," FIELD(int64, true, txId) "," \
        FIELD(int64, true, lsn) more \
    "],\"optional\":false,\"name\":\"tailrace.Source\",\"field\":\"source\"}," \
    FIELD(string, false, op) "," FIELD(int64, true, ts_ms)

static const char native_fields[] = NATIVE_FIELDS("");
static const char binary_fields[] = NATIVE_FIELDS("," LIST(int32, TR_ABSENT_BEFORE) "," LIST(int32, TR_ABSENT_AFTER));

static const char flink_fields[] =
    FIELD(string, false, op) ","
    "{\"type\":\"struct\",\"fields\":[" FIELD(string, true, db) "," FIELD(string, false, table)
    "],\"optional\":false,\"field\":\"source\"}";

#define DEBEZIUM_FIELDS(database, own) \
    "{\"type\":\"struct\",\"fields\":[" \
        FIELD(string, false, version) "," FIELD(string, false, connector) "," FIELD(string, false, name) "," \
        FIELD(int64, false, ts_ms) "," \
        "{\"type\":\"string\",\"optional\":true,\"name\":\"io.debezium.data.Enum\",\"version\":1,\"parameters\":{\"allowed\":" \
        "\"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental\"}," \
        "\"default\":\"false\",\"field\":\"snapshot\"}," \
        FIELD(string, false, db) "," FIELD(string, true, sequence) "," FIELD(int64, true, ts_us) "," \
        FIELD(int64, true, ts_ns) "," own \
    "],\"optional\":false,\"name\":\"io.debezium.connector." database ".Source\",\"version\":1,\"field\":\"source\"}," \
    "{\"type\":\"struct\",\"fields\":[" \
        FIELD(string, false, id) "," FIELD(int64, false, total_order) "," FIELD(int64, false, data_collection_order) \
    "],\"optional\":true,\"name\":\"event.block\",\"version\":1,\"field\":\"transaction\"}," \
    FIELD(string, false, op) "," FIELD(int64, true, ts_ms) "," FIELD(int64, true, ts_us) "," FIELD(int64, true, ts_ns)

static const char debezium_fields[] = DEBEZIUM_FIELDS("postgresql",
    FIELD(string, false, schema) "," FIELD(string, false, table) "," FIELD(int64, true, txId) ","
    FIELD(int64, true, lsn) "," FIELD(int64, true, xmin));

static const char mysql_fields[] = DEBEZIUM_FIELDS("mysql",
    FIELD(string, true, table) "," FIELD(int64, false, server_id) "," FIELD(string, true, gtid) ","
    FIELD(string, false, file) "," FIELD(int64, false, pos) "," FIELD(int32, false, row) ","
    FIELD(int64, true, thread) "," FIELD(string, true, query));
/* clang-format on */

static void add_text(tr_buffer *out, const char *label, const char *text)
{
    tr_buffer_add_string(out, label);
    if (text)
        tr_json_add_string(out, text, strlen(text));
    else
        TR_ADD_LITERAL(out, "null");
}

static void add_key_names(tr_buffer *out, const char *label, const tr_table *table)
{
    tr_buffer_printf(out, "%s[", label);
    for (uint32_t i = 0; i < table->key.count; i++)
        add_text(out, i ? "," : "", table->columns[table->key.items[i]].name);
    tr_buffer_add_char(out, ']');
}

static const char *database_of(const tr_table *table)
{
    return table->namespace_ ? table->namespace_ : table->database;
}

/* A record's own key names the columns, but its lack of one would not say that the table has none. */
static bool names_key(const tr_envelope *envelope, const tr_table *table)
{
    return !envelope->encoding.format.in_topic || !table->key.count;
}

static void write_naming(const tr_envelope *envelope, const tr_table *table, tr_buffer *out)
{
    if (envelope->kind == TR_CANAL_ENVELOPE) {
        add_text(out, ",\"database\":", table->schema);
        add_text(out, ",\"table\":", table->name);
        add_key_names(out, ",\"pkNames\":", table);
    } else if (envelope->style.compatibility == TR_FLINK_CDC) {
        add_text(out, ",\"source\":{\"db\":", table->schema);
        add_text(out, ",\"table\":", table->name);
    } else if (envelope->style.compatibility == TR_DEBEZIUM) {
        if (!envelope->of_mysql)
            add_text(out, ",\"schema\":", table->schema ? table->schema : "");
        add_text(out, ",\"table\":", table->name);
    } else {
        add_text(out, ",\"source\":{\"db\":", database_of(table));
        add_text(out, ",\"schema\":", table->schema);
        add_text(out, ",\"table\":", table->name);
        if (names_key(envelope, table))
            add_key_names(out, ",\"primary_keys\":", table);
    }
}

/* An old row may lack any column, so only Debezium, which makes up values for them, can call one required. */
static void write_fields(const tr_envelope *envelope, const tr_table_plan *plan, const tr_column_set *only,
                         tr_buffer *out)
{
    const tr_table *table = plan->table;
    TR_ADD_LITERAL(out, "{\"type\":\"struct\",\"fields\":[");
    for (uint32_t i = 0; i < (only ? only->count : table->column_count); i++) {
        uint32_t index = only ? only->items[i] : i;
        const tr_column *column = &table->columns[index];
        bool required = column->not_null && (only || envelope->style.compatibility == TR_DEBEZIUM);
        if (i)
            tr_buffer_add_char(out, ',');
        tr_connect_write_field(&envelope->style, column, &plan->columns[index].spelling, !required, out);
    }
    if (!only && envelope->kind == TR_PLAIN_ROWS && !table->append_only)
        TR_ADD_LITERAL(out, ",{\"type\":\"string\",\"optional\":true,\"field\":\"" TR_DELETED_MEMBER "\"}");
    tr_buffer_printf(out, "],\"optional\":%s", only || envelope->kind == TR_PLAIN_ROWS ? "false" : "true");
    tr_connect_write_name(envelope->encoding.server, table, only ? "Key" : "Value", out);
}

void tr_envelope_describe(const tr_envelope *envelope, const tr_table_plan *plan, bool of_key, tr_buffer *out)
{
    static const char *const rest[] = {
        [TR_NATIVE] = native_fields, [TR_FLINK_CDC] = flink_fields, [TR_DEBEZIUM] = debezium_fields};
    if (of_key || envelope->kind == TR_PLAIN_ROWS) {
        write_fields(envelope, plan, of_key ? &plan->key : NULL, out);
        tr_buffer_add_char(out, '}');
        return;
    }
    TR_ADD_LITERAL(out, "{\"type\":\"struct\",\"fields\":[");
    write_fields(envelope, plan, NULL, out);
    TR_ADD_LITERAL(out, ",\"field\":\"before\"},");
    write_fields(envelope, plan, NULL, out);
    tr_buffer_printf(out, ",\"field\":\"after\"},%s],\"optional\":false",
                     envelope->of_mysql                   ? mysql_fields
                     : tr_envelope_lists_absent(envelope) ? binary_fields
                                                          : rest[envelope->style.compatibility]);
    tr_connect_write_name(envelope->encoding.server, plan->table, "Envelope", out);
    TR_ADD_LITERAL(out, ",\"version\":2}");
}

static tr_bytes keep(tr_buffer *text, tr_arena *arena)
{
    tr_bytes kept = {tr_arena_copy(arena, text->data, text->length), text->length};
    text->length = 0;
    return kept;
}

static tr_bytes start_with_schema(const tr_envelope *envelope, const tr_table_plan *plan, bool of_key, tr_arena *arena)
{
    TR_AUTO(tr_buffer) text = {0};
    TR_ADD_LITERAL(&text, "{\"schema\":");
    tr_envelope_describe(envelope, plan, of_key, &text);
    TR_ADD_LITERAL(&text, ",\"payload\":");
    return keep(&text, arena);
}

static tr_value text_value(const char *text)
{
    return text ? (tr_value){.bytes = text, .length = (uint32_t)strlen(text)} : (tr_value){.state = TR_NULL};
}

static void plan_values(const tr_envelope *envelope, tr_table_plan *plan, tr_arena *arena)
{
    const tr_table *table = plan->table;
    const char *lacking = envelope->style.compatibility == TR_DEBEZIUM ? "" : NULL;
    tr_value *names = TR_NEW(arena, tr_value, table->key.count);
    for (uint32_t i = 0; i < table->key.count; i++)
        names[i] = text_value(table->columns[table->key.items[i]].name);
    plan->database = text_value(database_of(table) ? database_of(table) : lacking);
    plan->schema = text_value(table->schema ? table->schema : lacking);
    plan->name = text_value(table->name);
    plan->key_names =
        (tr_value){.items = names, .length = table->key.count, .state = names_key(envelope, table) ? TR_SET : TR_NULL};
}

void tr_envelope_plan(const tr_envelope *envelope, tr_table_plan *plan, tr_arena *arena)
{
    if (envelope->binary) {
        plan_values(envelope, plan, arena);
        return;
    }
    TR_AUTO(tr_buffer) text = {0};
    write_naming(envelope, plan->table, &text);
    plan->naming = keep(&text, arena);
    if (envelope->style.with_schema)
        plan->value_start = start_with_schema(envelope, plan, false, arena);
    if (envelope->style.with_schema && envelope->style.compatibility != TR_FLINK_CDC)
        plan->key_start = start_with_schema(envelope, plan, true, arena);
}

static inline void add_printed(tr_buffer *out, tr_printed *printed, int64_t value)
{
    if (printed->value != value || !printed->length) {
        printed->value = value;
        printed->length = (size_t)(tr_int_print(printed->digits, value) - printed->digits);
    }
    memcpy(tr_buffer_reserve(out, sizeof printed->digits), printed->digits, sizeof printed->digits);
    out->length += printed->length;
}

static const char letters[] = {
    [TR_INSERT] = 'c', [TR_UPDATE] = 'u', [TR_DELETE] = 'd', [TR_READ] = 'r', [TR_TRUNCATE] = 't'};
static const tr_provenance unknown;

static void add_op(tr_buffer *out, const tr_change *record, bool reads_are_inserts)
{
    TR_ADD_LITERAL(out, ",\"op\":\"c\"");
    if (record->op != TR_READ || !reads_are_inserts)
        out->data[out->length - 2] = letters[record->op];
}

/* The offset of a change that came in a message is not an LSN. */
static int64_t lsn_of(const tr_change *record, const tr_provenance *origin)
{
    return (int64_t)(origin->lsn || origin->partition || !origin->connector ? origin->lsn : record->offset);
}

static void finish_native(tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record,
                          const tr_provenance *origin, tr_buffer *out)
{
    tr_add_planned(out, plan->naming);
    if (origin->time_us) {
        TR_ADD_LITERAL(out, ",\"ts_ms\":");
        add_printed(out, &envelope->time, origin->time_us / 1000);
    }
    if (origin->transaction) {
        TR_ADD_LITERAL(out, ",\"txId\":");
        add_printed(out, &envelope->transaction, (int64_t)origin->transaction);
    }
    int64_t lsn = lsn_of(record, origin);
    if (lsn) {
        TR_ADD_LITERAL(out, ",\"lsn\":");
        tr_buffer_add_int(out, lsn);
    }
    tr_buffer_add_char(out, '}');
    add_op(out, record, false);
    TR_ADD_LITERAL(out, ",\"ts_ms\":");
    add_printed(out, &envelope->now, envelope->now_us / 1000);
}

static void add_known(tr_buffer *out, const char *label, const char *quote, int64_t number)
{
    tr_buffer_add_string(out, label);
    if (!number) {
        TR_ADD_LITERAL(out, "null");
        return;
    }
    tr_buffer_add_string(out, quote);
    tr_buffer_add_int(out, number);
    tr_buffer_add_string(out, quote);
}

static void add_fine_times(tr_buffer *out, int64_t time_us)
{
    add_known(out, ",\"ts_us\":", "", time_us);
    add_known(out, ",\"ts_ns\":", "", llabs(time_us) < INT64_MAX / 1000 ? time_us * 1000 : 0);
}

static void add_postgres_place(tr_buffer *out, const tr_change *record, const tr_provenance *origin)
{
    add_known(out, ",\"txId\":", "", (int64_t)origin->transaction);
    add_known(out, ",\"lsn\":", "", lsn_of(record, origin));
    TR_ADD_LITERAL(out, ",\"xmin\":null}");
}

static const tr_log_place *place_in_log(const tr_provenance *origin)
{
    static const tr_log_place nowhere;
    return origin->in_log ? origin->in_log : &nowhere;
}

static void add_mysql_place(tr_buffer *out, const tr_change *record, const tr_provenance *origin)
{
    const tr_log_place *place = place_in_log(origin);
    TR_ADD_LITERAL(out, ",\"server_id\":");
    tr_buffer_add_int(out, place->server);
    add_text(out, ",\"gtid\":", *place->gtid ? place->gtid : NULL);
    add_text(out, ",\"file\":", place->file);
    TR_ADD_LITERAL(out, ",\"pos\":");
    tr_buffer_add_int(out, (int64_t)record->offset);
    TR_ADD_LITERAL(out, ",\"row\":");
    tr_buffer_add_int(out, origin->row);
    add_known(out, ",\"thread\":", "", place->thread);
    TR_ADD_LITERAL(out, ",\"query\":null}");
}

static const char *connector_of(const tr_envelope *envelope, const tr_provenance *origin)
{
    return origin->connector ? origin->connector : envelope->of_mysql ? "mysql" : "postgresql";
}

static void finish_debezium(tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record,
                            const tr_provenance *origin, tr_buffer *out)
{
    int64_t now = envelope->now_us, time = origin->time_us ? origin->time_us : now, lsn = lsn_of(record, origin);
    const char *database = envelope->of_mysql ? record->table->schema : database_of(record->table);
    add_text(out, ",\"source\":{\"version\":\"" TR_VERSION "\",\"connector\":", connector_of(envelope, origin));
    add_text(out, ",\"name\":", envelope->encoding.server);
    TR_ADD_LITERAL(out, ",\"ts_ms\":");
    add_printed(out, &envelope->time, time / 1000);
    const char *snapshot = origin->snapshot ? origin->snapshot : "true";
    add_text(out, ",\"snapshot\":", record->op == TR_READ ? snapshot : "false");
    add_text(out, ",\"db\":", database ? database : "");
    if (envelope->of_mysql) {
        TR_ADD_LITERAL(out, ",\"sequence\":null");
    } else {
        add_known(out, ",\"sequence\":\"[", "\\\"", (int64_t)origin->previous_lsn);
        add_known(out, ",", "\\\"", lsn);
        TR_ADD_LITERAL(out, "]\"");
    }
    add_fine_times(out, time);
    tr_add_planned(out, plan->naming);
    (envelope->of_mysql ? add_mysql_place : add_postgres_place)(out, record, origin);
    TR_ADD_LITERAL(out, ",\"transaction\":null");
    add_op(out, record, false);
    TR_ADD_LITERAL(out, ",\"ts_ms\":");
    add_printed(out, &envelope->now, now / 1000);
    add_fine_times(out, now);
}

static void finish_later_row(tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record,
                             const tr_provenance *origin, tr_buffer *out)
{
    static const char label[] = ",\"row\":";
    tr_event_ending *ending = &envelope->ending;
    if (ending->plan == plan && ending->transaction == origin->commit_lsn && ending->offset == record->offset &&
        ending->now_us == envelope->now_us && ending->op == record->op) {
        tr_buffer_add(out, ending->text, ending->number_at);
        tr_buffer_add_int(out, origin->row);
        tr_buffer_add(out, ending->text + ending->number_at, ending->length - ending->number_at);
        return;
    }
    size_t start = out->length;
    finish_debezium(envelope, plan, record, origin, out);
    if (out->length - start >= sizeof ending->text)
        return;
    const char *text = tr_buffer_string(out) + start, *number = strstr(text, label) + strlen(label);
    *ending = (tr_event_ending){plan,       origin->commit_lsn,     record->offset, envelope->now_us,
                                record->op, (size_t)(number - text)};
    ending->length =
        (size_t)(stpcpy(mempcpy(ending->text, text, ending->number_at), strchr(number, ',')) - ending->text);
}

static void finish_canal(tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record,
                         const tr_provenance *origin, tr_buffer *out)
{
    static const char *const types[] = {
        [TR_INSERT] = ",\"type\":\"INSERT\"",
        [TR_UPDATE] = ",\"type\":\"UPDATE\"",
        [TR_DELETE] = ",\"type\":\"DELETE\"",
        [TR_READ] = ",\"type\":\"INSERT\"",
        [TR_TRUNCATE] = ",\"type\":\"TRUNCATE\",\"isDdl\":true",
    };
    tr_buffer_add_string(out, types[record->op]);
    tr_add_planned(out, plan->naming);
    if (origin->time_us && envelope->style.compatibility != TR_FLINK_CDC) {
        TR_ADD_LITERAL(out, ",\"es\":");
        add_printed(out, &envelope->time, origin->time_us / 1000);
    }
}

void tr_envelope_finish(tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record, tr_buffer *out)
{
    const tr_provenance *origin = record->provenance ? record->provenance : &unknown;
    if (envelope->kind == TR_CANAL_ENVELOPE) {
        finish_canal(envelope, plan, record, origin, out);
    } else if (envelope->style.compatibility == TR_NATIVE) {
        finish_native(envelope, plan, record, origin, out);
    } else if (envelope->style.compatibility == TR_DEBEZIUM) {
        (envelope->of_mysql && origin->row ? finish_later_row : finish_debezium)(envelope, plan, record, origin, out);
    } else {
        add_op(out, record, true);
        tr_add_planned(out, plan->naming);
        tr_buffer_add_char(out, '}');
    }
    tr_buffer_add_char(out, '}');
}

/* For binary codecs */

static tr_value known_value(int64_t number)
{
    return (tr_value){.i64 = number, .state = number ? TR_SET : TR_NULL};
}

static tr_value absent_positions(const tr_table *table, const tr_value *row, tr_arena *scratch)
{
    if (!row || !tr_row_has_absent(table, row))
        return (tr_value){.state = TR_NULL};
    tr_value *items = TR_NEW(scratch, tr_value, table->column_count), list = {.items = items};
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (row[i].state == TR_ABSENT)
            items[list.length++].i64 = i;
    }
    return list;
}

static char *print_in_sequence(char *out, int64_t lsn)
{
    if (!lsn)
        return stpcpy(out, "null");
    *out = '"';
    return stpcpy(tr_int_print(out + 1, lsn), "\"");
}

static tr_value *fill_times(tr_value *out, int64_t time_us)
{
    *out++ = known_value(time_us);
    *out++ = known_value(llabs(time_us) < INT64_MAX / 1000 ? time_us * 1000 : 0);
    return out;
}

static void fill_mysql_place(tr_value *out, const tr_table_plan *plan, const tr_change *record,
                             const tr_provenance *origin)
{
    const tr_log_place *place = place_in_log(origin);
    *out++ = plan->name;
    *out++ = (tr_value){.i64 = place->server};
    *out++ = text_value(*place->gtid ? place->gtid : NULL);
    *out++ = text_value(place->file);
    *out++ = (tr_value){.i64 = (int64_t)record->offset};
    *out++ = (tr_value){.i64 = origin->row};
    *out++ = known_value(place->thread);
    *out = text_value(NULL); /* query */
}

static void fill_debezium(const tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record,
                          const tr_provenance *origin, tr_envelope_values *values)
{
    int64_t now = envelope->now_us, time = origin->time_us ? origin->time_us : now, lsn = lsn_of(record, origin);
    char *end = print_in_sequence(stpcpy(values->sequence, "["), (int64_t)origin->previous_lsn);
    stpcpy(print_in_sequence(stpcpy(end, ","), lsn), "]");
    tr_value *out = values->source;
    *out++ = text_value(TR_VERSION);
    *out++ = text_value(connector_of(envelope, origin));
    *out++ = text_value(envelope->encoding.server);
    *out++ = (tr_value){.i64 = time / 1000};
    *out++ = text_value(record->op != TR_READ ? "false" : origin->snapshot ? origin->snapshot : "true");
    *out++ = envelope->of_mysql ? plan->schema : plan->database;
    *out++ = text_value(envelope->of_mysql ? NULL : values->sequence);
    out = fill_times(out, time);
    if (envelope->of_mysql) {
        fill_mysql_place(out, plan, record, origin);
    } else {
        *out++ = plan->schema;
        *out++ = plan->name;
        *out++ = known_value((int64_t)origin->transaction);
        *out++ = known_value(lsn);
        *out = known_value(0); /* xmin */
    }
    values->members[3] = known_value(0); /* transaction */
    values->members[4] = (tr_value){.bytes = &letters[record->op], .length = 1};
    values->members[5] = known_value(now / 1000);
    fill_times(&values->members[6], now);
}

void tr_envelope_fill(const tr_envelope *envelope, const tr_table_plan *plan, const tr_change *record,
                      tr_arena *scratch, tr_envelope_values *values)
{
    const tr_provenance *origin = record->provenance ? record->provenance : &unknown;
    tr_value *out = values->source;
    values->members[2] = (tr_value){.items = out};
    if (envelope->style.compatibility == TR_DEBEZIUM) {
        fill_debezium(envelope, plan, record, origin, values);
        return;
    }
    *out++ = plan->database;
    *out++ = plan->schema;
    *out++ = plan->name;
    *out++ = plan->key_names;
    *out++ = known_value(origin->time_us / 1000);
    *out++ = known_value((int64_t)origin->transaction);
    *out++ = known_value(lsn_of(record, origin));
    *out++ = absent_positions(plan->table, record->before, scratch);
    *out = absent_positions(plan->table, record->after, scratch);
    values->members[3] = (tr_value){.bytes = &letters[record->op], .length = 1};
    values->members[4] = known_value(envelope->now_us / 1000);
}

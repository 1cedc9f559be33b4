#include "connectors/formats/event.h"

#include <ctype.h>
#include <strings.h>

#include "core/base/number.h"

static const tr_json *if_kind(const tr_json *node, tr_json_kind kind)
{
    return node && node->kind == kind ? node : NULL;
}

static const tr_json *if_name(const tr_json *node)
{
    return node && node->kind == TR_JSON_STRING && node->length ? node : NULL;
}

static int64_t number_of(const tr_json *node)
{
    int64_t number = 0;
    return node && tr_int_parse(node->text, node->length, &number) == TR_PARSED ? number : 0;
}

static int64_t from_milliseconds(const tr_json *node)
{
    int64_t micros = 0;
    return __builtin_mul_overflow(number_of(node), 1000, &micros) ? 0 : micros;
}

static bool is_word(const tr_json *node, const char *word)
{
    return tr_text_is_in_any_case(node->text, node->length, word);
}

const tr_json *tr_event_payload(const tr_json *root, const tr_json **schema)
{
    if (root->kind != TR_JSON_OBJECT || root->count != 2)
        return root;
    const tr_json *payload = tr_json_get(root, "payload"), *description = tr_json_get(root, "schema");
    if (!payload || !description || (payload->kind != TR_JSON_OBJECT && payload->kind != TR_JSON_NULL))
        return root;
    /* Some versions of Flink CDC put the schema in a string. */
    bool described = description->kind >= TR_JSON_STRING && description->length && description->text[0] == '{';
    if (!described && description->kind != TR_JSON_NULL)
        return root;
    if (schema)
        *schema = described ? description : NULL;
    return payload;
}

const tr_json *tr_key_table(const tr_json *key)
{
    for (const tr_json *member = key ? key + 1 : NULL; key && member < key + key->span; member += member->span) {
        if (tr_key_member_names_table(key, member))
            return member;
    }
    return NULL;
}

/* The names of Debezium's connectors, so that a change can point at one. */
static const char *connector_of(const tr_json *node)
{
    static const char *const names[] = {"postgresql", "mysql", "mariadb", "sqlserver", "oracle", "db2", "informix"};
    for (size_t i = 0; node && i < TR_COUNT(names); i++) {
        if (tr_json_text_is(node, names[i]))
            return names[i];
    }
    return NULL;
}

static void gather_source(const tr_json *source, tr_debezium_members *members, tr_event *event)
{
    const tr_json *connector = NULL, *version = NULL;
    TR_JSON_EACH (member, source) {
        if (TR_KEY_IS(member, "db"))
            event->database = if_name(member);
        else if (TR_KEY_IS(member, "schema"))
            event->schema = if_name(member);
        else if (TR_KEY_IS(member, "table") || TR_KEY_IS(member, "collection"))
            event->table = if_name(member);
        else if (TR_KEY_IS(member, "ts_ms"))
            members->source_ms = member;
        else if (TR_KEY_IS(member, "ts_us"))
            members->source_us = if_kind(member, TR_JSON_NUMBER);
        else if (TR_KEY_IS(member, "txId"))
            members->transaction = member;
        else if (TR_KEY_IS(member, "lsn"))
            members->lsn = member;
        else if (TR_KEY_IS(member, "connector"))
            connector = member;
        else if (TR_KEY_IS(member, "version"))
            version = member;
        else if (TR_KEY_IS(member, "primary_keys"))
            event->key_names = if_kind(member, TR_JSON_ARRAY);
    }
    event->provenance.connector = connector_of(connector);
    event->producer = (tr_producer){
        .debezium = connector && version,
        .postgres = tr_json_text_is(connector, "postgresql"),
        .mysql = tr_json_text_is(connector, "mysql") || tr_json_text_is(connector, "mariadb"),
        .mongodb = tr_json_text_is(connector, "mongodb"),
    };
    /* Flink CDC writes `db` and `table` alone. */
    event->before_is_exact =
        !(event->producer.debezium && event->producer.postgres) && (event->schema || source->count != 2);
}

static int read_debezium_without_op(const tr_json *payload, const tr_debezium_members *members, tr_event *event,
                                    tr_error *error)
{
    const tr_json *ddl = tr_json_get(payload, "ddl"), *record = tr_json_get(payload, "historyRecord");
    if (event->producer.mysql) {
        event->statement = if_name(ddl ? ddl : record);
        event->provenance.time_us = from_milliseconds(members->source_ms);
        event->database = event->database ? event->database : if_name(tr_json_get(payload, "databaseName"));
    }
    /* Debezium's heartbeats, transaction markers and schema history carry no rows. */
    event->ignored = (payload->count == 1 && tr_json_get(payload, "ts_ms")) ||
                     (tr_json_get(payload, "status") && tr_json_get(payload, "event_count")) || ddl || record ||
                     tr_json_get(payload, "tableChanges");
    if (event->ignored)
        return 0;
    if (tr_json_get(payload, "data") && tr_json_get(payload, "type"))
        return tr_fail(error, TR_DATA, "the event has no `op`, and looks like Canal's; set the format to canal-json");
    return tr_fail(error, TR_DATA,
                   "the event has no `op`, so it is not Debezium's; for plain rows, set the format to json, or to one "
                   "without debezium- in its name");
}

static int read_row(const tr_event *event, const tr_json *node, const char *name, const tr_json **row, tr_error *error)
{
    *row = if_kind(node, event->documents && if_name(node) ? TR_JSON_STRING : TR_JSON_OBJECT);
    if (node && !*row && node->kind != TR_JSON_NULL)
        return tr_fail(error, TR_DATA, "`%s` must be an object or null", name);
    return 0;
}

void tr_debezium_gather(const tr_json *payload, tr_debezium_members *members, tr_event *event)
{
    *members = (tr_debezium_members){0};
    event->before_is_exact = true;
    TR_JSON_EACH (member, payload) {
        if (TR_KEY_IS(member, "before"))
            members->before = member;
        else if (TR_KEY_IS(member, "after"))
            members->after = member;
        else if (TR_KEY_IS(member, "op"))
            members->op = member;
        else if (TR_KEY_IS(member, "ts_ms"))
            members->sent_ms = member;
        else if (TR_KEY_IS(member, "source") && member->kind == TR_JSON_OBJECT)
            gather_source(member, members, event);
    }
    event->documents = event->producer.mongodb ? payload : NULL;
}

int tr_debezium_finish(const tr_debezium_members *members, tr_event *event, tr_error *error)
{
    tr_provenance *origin = &event->provenance;
    origin->transaction = (uint64_t)number_of(members->transaction);
    origin->lsn = (uint64_t)number_of(members->lsn);
    origin->time_us = members->source_us ? number_of(members->source_us) : from_milliseconds(members->source_ms);
    if (!origin->time_us)
        origin->time_us = from_milliseconds(members->sent_ms);

    const tr_json *op = members->op;
    static const char letters[] = {
        [TR_INSERT] = 'c', [TR_UPDATE] = 'u', [TR_DELETE] = 'd', [TR_READ] = 'r', [TR_TRUNCATE] = 't', 'm'};
    const char *letter = op->length == 1 ? memchr(letters, tolower((unsigned char)op->text[0]), sizeof letters) : NULL;
    if (!letter)
        return tr_fail(error, TR_DATA, "`op` is '%.*s', but must be c, r, u, d or t", (int)TR_MIN(op->length, 20),
                       op->text);
    event->ignored = *letter == 'm'; /* pg_logical_emit_message() */
    event->op = (tr_op)(letter - letters);
    TR_TRY(read_row(event, members->before, "before", &event->before, error));
    TR_TRY(read_row(event, members->after, "after", &event->after, error));
    if (event->op == TR_INSERT || event->op == TR_READ)
        event->before = NULL;
    if (event->op == TR_DELETE || event->op == TR_TRUNCATE)
        event->after = NULL;
    else if (!event->after && !event->ignored && !(event->documents && event->op == TR_UPDATE))
        return tr_fail(error, TR_DATA, "an event with op %c needs a row in `after`", *letter);
    return 0;
}

static int read_debezium(const tr_json *payload, tr_event *event, tr_error *error)
{
    tr_debezium_members members;
    tr_debezium_gather(payload, &members, event);
    return members.op ? tr_debezium_finish(&members, event, error)
                      : read_debezium_without_op(payload, &members, event, error);
}

static bool lists_objects(const tr_json *list)
{
    TR_JSON_EACH (row, list) {
        if (row->kind != TR_JSON_OBJECT)
            return false;
    }
    return true;
}

static int read_canal(const tr_json *payload, tr_event *event, tr_error *error)
{
    const tr_json *type = if_name(tr_json_get(payload, "type")),
                  *data = if_kind(tr_json_get(payload, "data"), TR_JSON_ARRAY);
    const tr_json *old = if_kind(tr_json_get(payload, "old"), TR_JSON_ARRAY);
    if (!type)
        return tr_fail(error, TR_DATA, "the event has no `type`, so it is not canal-json; set the format to %s",
                       tr_json_get(payload, "op") ? "debezium-json" : "json, for plain rows");
    event->database = if_name(tr_json_get(payload, "database"));
    event->table = if_name(tr_json_get(payload, "table"));
    event->key_names = if_kind(tr_json_get(payload, "pkNames"), TR_JSON_ARRAY);
    event->description = if_kind(tr_json_get(payload, "mysqlType"), TR_JSON_OBJECT);
    event->key_required = event->from_canal = event->description;
    event->provenance.time_us = from_milliseconds(tr_json_get(payload, "es"));
    event->before_is_exact = event->provenance.time_us; /* Flink CDC writes no time */

    if (is_word(type, "TRUNCATE")) {
        event->op = TR_TRUNCATE;
        event->before = data && data->count ? data + 1 : NULL;
        return 0;
    }
    bool inserts = is_word(type, "INSERT") || is_word(type, "INIT");
    if (!inserts && !is_word(type, "UPDATE") && !is_word(type, "DELETE")) {
        bool is_ddl = if_kind(tr_json_get(payload, "isDdl"), TR_JSON_TRUE);
        event->ignored = !data || is_ddl;
        event->statement =
            event->ignored && (is_ddl || !is_word(type, "QUERY")) ? if_name(tr_json_get(payload, "sql")) : NULL;
        event->from_canal = true;
        return event->ignored ? 0
                              : tr_fail(error, TR_DATA, "`type` is '%.*s', but must be INSERT, UPDATE or DELETE",
                                        (int)TR_MIN(type->length, 20), type->text);
    }
    event->op = inserts ? TR_INSERT : is_word(type, "UPDATE") ? TR_UPDATE : TR_DELETE;
    if (event->op == TR_DELETE && old && !(data && data->count))
        data = old;
    if (!data && if_name(tr_json_get(payload, "sql")))
        return tr_fail(error, TR_DATA,
                       "the event has a statement in place of its rows; set MySQL's binlog_format to ROW");
    /* An update may have left the key out of its rows. */
    event->lacks_key =
        event->description && event->op != TR_UPDATE && if_kind(tr_json_get(payload, "pkNames"), TR_JSON_NULL);
    if (!data || !lists_objects(data))
        return tr_fail(error, TR_DATA, "`data` must be a list of rows");
    event->ignored = !data->count;
    event->row_count = data->count;
    *(event->op == TR_DELETE ? &event->before : &event->after) = data + 1;
    if (event->op == TR_UPDATE && old && old->count) {
        if (old->count != data->count || !lists_objects(old))
            return tr_fail(error, TR_DATA, "`old` must have one object for each row in `data`");
        event->before = old + 1;
        event->before_has_changes_only = true;
    }
    return 0;
}

int tr_event_read(tr_envelope_kind kind, const tr_json *root, tr_event *event, tr_error *error)
{
    const tr_json *description = NULL, *payload = tr_event_payload(root, &description);
    TR_TRY(tr_event_read_payload(kind, payload, event, error));
    event->description = kind == TR_CANAL_ENVELOPE ? event->description : description;
    return 0;
}

int tr_event_read_payload(tr_envelope_kind kind, const tr_json *payload, tr_event *event, tr_error *error)
{
    *event = (tr_event){.row_count = 1};
    if (payload->kind == TR_JSON_NULL) {
        event->ignored = event->tombstone = true;
        return 0;
    }
    if (payload->kind != TR_JSON_OBJECT)
        return tr_fail(error, TR_DATA, "an event must be one JSON object%s",
                       payload->kind == TR_JSON_ARRAY ? ", not a list of them; `jq -c '.[]'` writes one a line" : "");
    if (kind == TR_DEBEZIUM_ENVELOPE)
        return read_debezium(payload, event, error);
    if (kind == TR_CANAL_ENVELOPE)
        return read_canal(payload, event, error);
    event->plain = event->before_is_exact = true;
    event->op = tr_json_text_is(tr_json_get(payload, TR_DELETED_MEMBER), "true") ? TR_DELETE : TR_INSERT;
    *(event->op == TR_DELETE ? &event->before : &event->after) = payload;
    return 0;
}

const char *tr_guess_foreign_format(const char *text, size_t length)
{
    static const struct {
        const char *start;
        size_t length;
        const char *guess;
    } signs[] = {
        {"\0\0", 2,
         "it looks like Avro or Protobuf from a schema registry; set value.format to one that ends in -confluent"},
        {"\xc3\x01", 2,
         "it looks like Avro's single-object encoding, which is not supported; have its producer use a schema "
         "registry"},
        {"Obj\x01", 4, "it looks like an Avro file; set the format to avro or debezium-avro"},
        {"\x1f\x8b", 2, "it looks compressed with gzip; pipe it through zcat to `path: -`"},
        {"\xff\xfe", 2, "it looks like UTF-16; save it as UTF-8"},
        {"\xfe\xff", 2, "it looks like UTF-16; save it as UTF-8"},
        {"{\0", 2, "it looks like UTF-16; save it as UTF-8"},
    };
    for (size_t i = 0; i < TR_COUNT(signs); i++) {
        if (length >= signs[i].length && memcmp(text, signs[i].start, signs[i].length) == 0)
            return signs[i].guess;
    }
    if (length == 1 && (text[0] == '{' || text[0] == '['))
        return "each event must be on one line, as `jq -c` writes it";
    if (memmem(text, length, "}\r{", 3))
        return "its lines end in CR alone; save it with LF or CRLF";
    return length && !text[0] ? signs[0].guess : NULL;
}

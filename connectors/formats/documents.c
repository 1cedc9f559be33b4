#include "connectors/formats/documents.h"

#include "core/types/datetime.h"

#define WHOLE_DOCUMENTS "set the connector's capture.mode to change_streams_update_full"

typedef struct {
    tr_json_reader *reader;
    tr_arena scratch;
    tr_buffer out;
} translation;

static void end_translation(translation *self)
{
    tr_arena_free(&self->scratch);
    tr_buffer_free(&self->out);
}
TR_DEFINE_AUTO_VALUE(translation, end_translation)

static void add_plain(translation *self, const tr_json *node);

/* NaN and the infinities stay strings. */
static void add_number(translation *self, const tr_json *text)
{
    const tr_json *number;
    tr_error not_json;
    bool is_number = text->length && tr_is_digit(text->text[text->length - 1]) &&
                     tr_json_parse(text->text, text->length, &self->scratch, &number, &not_json) == 0;
    add_plain(self, is_number ? number : text);
}

static void add_date(translation *self, const tr_json *node)
{
    const tr_json *count = node->kind == TR_JSON_OBJECT ? tr_json_get(node, "$numberLong") : node;
    int64_t milliseconds = 0;
    if (!count || tr_int_parse(count->text, count->length, &milliseconds) != TR_PARSED ||
        !tr_seconds_in_range(milliseconds / 1000)) {
        add_plain(self, node);
        return;
    }
    const tr_value instant = tr_value_of_ticks(milliseconds, 1000);
    char text[TR_DATETIME_SIZE];
    tr_json_add_string(&self->out, text,
                       (size_t)(tr_datetime_print(text, TR_TIMESTAMP_LTZ, &instant, TR_STYLE_ISO) - text));
}

/* Returns whether the object wraps a value that plain JSON can hold. Others, such as $regex, stay as they are. */
static bool add_unwrapped(translation *self, const tr_json *object)
{
    const tr_json *first = object + 1;
    if (object->count == 2 && TR_KEY_IS(first, "$binary")) {
        add_plain(self, first);
        return true;
    }
    if (object->count != 1)
        return false;
    if (TR_KEY_IS(first, "$oid") || TR_KEY_IS(first, "$uuid") || TR_KEY_IS(first, "$symbol"))
        add_plain(self, first);
    else if (TR_KEY_IS(first, "$numberLong") || TR_KEY_IS(first, "$numberInt") || TR_KEY_IS(first, "$numberDouble") ||
             TR_KEY_IS(first, "$numberDecimal"))
        add_number(self, first);
    else if (TR_KEY_IS(first, "$date"))
        add_date(self, first);
    else if (TR_KEY_IS(first, "$binary") && tr_json_get(first, "base64"))
        add_plain(self, tr_json_get(first, "base64"));
    else
        return false;
    return true;
}

static void add_label(translation *self, const char *name, size_t length)
{
    tr_json_add_string(&self->out, name, length);
    tr_buffer_add_char(&self->out, ':');
}

static void add_plain(translation *self, const tr_json *node)
{
    if (node->kind == TR_JSON_STRING) {
        tr_json_add_string(&self->out, node->text, node->length);
    } else if (node->kind < TR_JSON_STRING) {
        tr_buffer_add(&self->out, node->text, node->length);
    } else if (node->kind == TR_JSON_ARRAY || !add_unwrapped(self, node)) {
        tr_buffer_add_char(&self->out, node->text[0]);
        TR_JSON_EACH (child, node) {
            if (child != node + 1)
                tr_buffer_add_char(&self->out, ',');
            if (child->key)
                add_label(self, child->key, child->key_length);
            add_plain(self, child);
        }
        tr_buffer_add_char(&self->out, node->text[node->length - 1]);
    }
}

static const tr_json *string_in(const tr_json *object, const char *key)
{
    const tr_json *node = tr_json_get(object, key);
    return node && node->kind == TR_JSON_STRING ? node : NULL;
}

/* The nodes last until the next call. */
static int parse(translation *self, const tr_json *string, const tr_json **root, tr_error *error)
{
    const char *text = tr_arena_copy(&self->scratch, string->text, string->length);
    if (tr_json_read(self->reader, text, string->length, &self->scratch, root, error) < 0)
        return tr_wrap(error, "`%.*s`", (int)string->key_length, string->key);
    return 0;
}

static int add_document(translation *self, const tr_json *node, tr_error *error)
{
    if (!node) {
        tr_buffer_add_string(&self->out, "null");
        return 0;
    }
    if (node->kind == TR_JSON_STRING)
        TR_TRY(parse(self, node, &node, error));
    if (!tr_json_get(node, "_id"))
        return tr_fail(error, TR_DATA, "a document from MongoDB must be an object with an _id");
    add_plain(self, node);
    return 0;
}

/* Opens an object with the _id from the message's key, or from the `filter` of Debezium 1. */
static int add_id(translation *self, const tr_json *payload, const tr_json *key, tr_error *error)
{
    const tr_json *in_key = string_in(key, "id"), *filter = string_in(payload, "filter"), *id = NULL;
    if (in_key || filter)
        TR_TRY(parse(self, in_key ? in_key : filter, &id, error));
    if (!(id = in_key ? id : tr_json_get(id, "_id")))
        return tr_fail(error, TR_DATA, "the event has no document, and no message key to give its _id");
    tr_buffer_add_string(&self->out, "{\"_id\":");
    add_plain(self, id);
    return 0;
}

static int add_changed_field(translation *self, const char *path, size_t length, tr_error *error)
{
    if (memchr(path, '.', length))
        return tr_fail(error, TR_DATA, "the update gives only a part of a nested field; " WHOLE_DOCUMENTS);
    tr_buffer_add_char(&self->out, ',');
    add_label(self, path, length);
    return 0;
}

static int add_changes(translation *self, const tr_json *changes, tr_error *error)
{
    const tr_json *updated = string_in(changes, "updatedFields"), *removed = tr_json_get(changes, "removedFields");
    const tr_json *truncated = tr_json_get(changes, "truncatedArrays");
    if (!changes || changes->kind != TR_JSON_OBJECT || (truncated && truncated->count))
        return tr_fail(error, TR_DATA, "the update gives neither its document nor whole fields; " WHOLE_DOCUMENTS);
    if (updated) {
        TR_TRY(parse(self, updated, &updated, error));
        if (updated->kind != TR_JSON_OBJECT)
            return tr_fail(error, TR_DATA, "`updatedFields` must hold an object");
        TR_JSON_EACH (field, updated) {
            TR_TRY(add_changed_field(self, field->key, field->key_length, error));
            add_plain(self, field);
        }
    }
    if (removed) {
        TR_JSON_EACH (path, removed) {
            TR_TRY(add_changed_field(self, path->text, path->length, error));
            tr_buffer_add_string(&self->out, "null");
        }
    }
    return 0;
}

/* Writes [["_id"], before, after]. */
static int translate(translation *self, const tr_event *event, const tr_json *key, tr_error *error)
{
    tr_buffer_add_string(&self->out, "[[\"_id\"],");
    if (event->op == TR_DELETE && !event->before) {
        TR_TRY(add_id(self, event->documents, key, error));
        tr_buffer_add_char(&self->out, '}');
    } else {
        TR_TRY(add_document(self, event->before, error));
    }
    tr_buffer_add_char(&self->out, ',');
    if (event->op == TR_UPDATE && !event->after) {
        TR_TRY(add_id(self, event->documents, key, error));
        TR_TRY(add_changes(self, tr_json_get(event->documents, "updateDescription"), error));
        tr_buffer_add_char(&self->out, '}');
    } else {
        TR_TRY(add_document(self, event->after, error));
    }
    tr_buffer_add_char(&self->out, ']');
    return 0;
}

int tr_documents_read(tr_event *event, const tr_json *key, tr_json_reader *reader, tr_arena *arena, tr_error *error)
{
    TR_AUTO(translation) self = {.reader = reader};
    const tr_json *root;
    TR_TRY(translate(&self, event, key, error));
    TR_TRY(tr_json_read(reader, tr_arena_copy(arena, self.out.data, self.out.length), self.out.length, arena, &root,
                        error));
    const tr_json *before = tr_json_element(root, 1), *after = tr_json_element(root, 2);
    event->after_has_changes_only = event->op == TR_UPDATE && !event->after;
    event->before_is_whole = event->before;
    event->key_names = root + 1;
    event->key_required = true;
    event->before = before->kind == TR_JSON_OBJECT ? before : NULL;
    event->after = after->kind == TR_JSON_OBJECT ? after : NULL;
    event->description = NULL; /* it only says that the documents are strings */
    return 0;
}

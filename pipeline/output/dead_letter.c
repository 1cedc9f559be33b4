#include "pipeline/output/dead_letter.h"

#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include "connectors/connectors.h"
#include "core/base/log.h"
#include "core/base/metric.h"
#include "core/base/secret.h"
#include "core/storage/directory.h"
#include "core/types/encoding.h"
#include "core/types/text.h"
#include "core/types/value_json.h"
#include "pipeline/control/pauses.h"
#include "transform/eval/cause.h"

#define SERVERS "properties.bootstrap.servers"

static const tr_metric_family dead_letters_total = {"tailrace_dead_letters_total", TR_COUNTER,
                                                    "Messages and rows that were kept as dead letters."};

/* A dead letter is a row of this table: a JSON object a line in the file, or a JSON message in the topic. */
enum { VERSION, TIME, PIPELINE, CAUSE, TABLE, OP, PARTITION, OFFSET, KEY, BEFORE, AFTER, MESSAGE, BASE64, FIELD_COUNT };
static const tr_type number = {TR_BIGINT}, instant = {TR_TIMESTAMP_LTZ, 6}, text = {TR_STRING}, json = {TR_VARIANT};
static const tr_column fields[FIELD_COUNT] = {
    {"version", &number}, {"time", &instant},   {"pipeline", &text},       {"cause", &text}, {"table", &text},
    {"op", &text},        {"partition", &text}, {"offset", &number},       {"key", &json},   {"before", &json},
    {"after", &json},     {"message", &text},   {"message_base64", &text},
};
static const tr_table letter_table = {.full_name = "dead_letters",
                                      .name = "dead_letters",
                                      .columns = fields,
                                      .column_count = FIELD_COUNT,
                                      .append_only = true};

struct tr_dead_letters {
    pthread_mutex_t lock;
    const tr_definition *definition;
    const char *path; /* or */
    tr_sink *topic;
    tr_host topic_host;

    int fd;
    bool open, unflushed;
    bool is_private; /* only the daemon's user can read the letters, so they may hold withheld values */
    bool torn;       /* the file ends inside a line */
    tr_map unkept;   /* as tr_dead_letters_take_unkept gives it */
    tr_error failure;
    tr_arena arena; /* of one letter */
    tr_buffer text;
};

static tr_value text_cell(tr_arena *arena, const void *bytes, size_t length)
{
    return (tr_value){.bytes = tr_arena_copy(arena, bytes, length), .length = (uint32_t)length};
}

static tr_value string_cell(tr_arena *arena, const char *string)
{
    return string ? text_cell(arena, string, strlen(string)) : (tr_value){.state = TR_NULL};
}

/* Moves what the scratch buffer holds into a cell. */
static tr_value take_text(tr_dead_letters *letters)
{
    tr_value cell = text_cell(&letters->arena, letters->text.data, letters->text.length);
    letters->text.length = 0;
    return cell;
}

/* A cell that is absent, or may not be shown, is left out, so that it differs from NULL. */
static tr_value row_cell(tr_dead_letters *letters, const tr_table *table, const tr_value *row, bool key_only)
{
    if (!row)
        return (tr_value){.state = TR_NULL};
    tr_buffer *out = &letters->text;
    tr_buffer_add_char(out, '{');
    for (uint32_t i = 0; i < table->column_count; i++) {
        if (row[i].state == TR_ABSENT || (key_only && !tr_column_set_has(table->key, i)) ||
            (table->columns[i].withheld && !letters->is_private))
            continue;
        tr_buffer_add_string(out, out->length > 1 ? "," : "");
        tr_json_add_string(out, table->columns[i].name, strlen(table->columns[i].name));
        tr_buffer_add_char(out, ':');
        tr_json_add_value(out, table->columns[i].type, &row[i], 0, &letters->arena);
    }
    tr_buffer_add_char(out, '}');
    return take_text(letters);
}

static void describe_change(tr_dead_letters *letters, const tr_change *change, bool key_only, tr_value *row)
{
    static const char *const ops[] = {[TR_INSERT] = "c", [TR_UPDATE] = "u", [TR_DELETE] = "d", [TR_READ] = "r"};
    row[TABLE] = string_cell(&letters->arena, change->table->full_name);
    row[OP] = string_cell(&letters->arena, tr_op_is_row(change->op) ? ops[change->op] : NULL);
    if (change->provenance && change->provenance->partition)
        row[PARTITION] = string_cell(&letters->arena, change->provenance->partition);
    if (change->offset || row[PARTITION].state == TR_SET)
        row[OFFSET] = (tr_value){.i64 = (int64_t)change->offset};
    row[KEY] = row_cell(letters, change->table, change->after ? change->after : change->before, true);
    if (!key_only) {
        row[BEFORE] = row_cell(letters, change->table, change->before, false);
        row[AFTER] = row_cell(letters, change->table, change->after, false);
    }
}

/* Bytes that are not UTF-8 are kept as base64. */
static void describe_message(tr_dead_letters *letters, const tr_rejection *rejection, bool key_only, tr_value *row)
{
    tr_bytes key = rejection->key, message = rejection->message;
    if (key.length && tr_utf8_valid(key.data, key.length)) {
        tr_json_add_string(&letters->text, key.data, key.length);
        row[KEY] = take_text(letters);
    } else if (key.length) {
        tr_buffer_add_string(&letters->text, "{\"base64\":\"");
        tr_base64_add(&letters->text, key.data, key.length);
        tr_buffer_add_string(&letters->text, "\"}");
        row[KEY] = take_text(letters);
    }
    if (!key_only && tr_utf8_valid(message.data, message.length)) {
        row[MESSAGE] = text_cell(&letters->arena, message.data, message.length);
    } else if (!key_only) {
        tr_base64_add(&letters->text, message.data, message.length);
        row[BASE64] = take_text(letters);
    }
}

/* The columns of a message that cannot be read are not known, so any part of it may be a withheld one. */
static bool may_hold_withheld(const tr_definition *definition, const tr_rejection *rejection)
{
    return definition->withholds && !rejection->change && !rejection->is_group;
}

static tr_value *make_letter(tr_dead_letters *letters, const tr_rejection *rejection, const char *cause)
{
    bool key_only = letters->definition->settings.dead_letter_key_only;
    bool hides_message = !letters->is_private && may_hold_withheld(letters->definition, rejection);
    if (letters->is_private && rejection->whole_cause)
        cause = rejection->whole_cause;
    int64_t now = tr_wall_us();
    tr_value *row = TR_NEW(&letters->arena, tr_value, FIELD_COUNT);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        row[i].state = TR_NULL;
    row[VERSION] = (tr_value){.i64 = 1};
    row[TIME] = (tr_value){.i64 = now / 1000000, .nanos = (uint32_t)(now % 1000000 * 1000)};
    row[PIPELINE] = string_cell(&letters->arena, letters->definition->settings.name);
    tr_secret_mask(&letters->text, !key_only && !hides_message ? cause
                                   : rejection->change || rejection->is_group
                                       ? "the row could not be computed or stored"
                                       : "the message could not be read");
    row[CAUSE] = take_text(letters);
    if (rejection->partition) {
        row[PARTITION] = string_cell(&letters->arena, rejection->partition);
        row[OFFSET] = (tr_value){.i64 = (int64_t)rejection->offset};
    }
    if (rejection->change)
        describe_change(letters, rejection->change, key_only, row);
    else if (!hides_message)
        describe_message(letters, rejection, key_only, row);
    return row;
}

static int open_file(tr_dead_letters *letters, tr_error *error)
{
    TR_AUTO(char) *copy = tr_strdup(letters->path);
    const char *directory = dirname(copy);
    TR_TRY(tr_directory_make(directory, error));
    letters->fd = open(letters->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (letters->fd < 0)
        return tr_fail_errno(error, "cannot open %s", letters->path);
    letters->open = true;
    int directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory_fd >= 0) {
        fsync(directory_fd);
        close(directory_fd);
    }
    struct stat file;
    letters->is_private = fstat(letters->fd, &file) == 0 && S_ISREG(file.st_mode) && !(file.st_mode & 077);
    /* A line that a crash cut short must not swallow the next one. */
    char last;
    off_t size = lseek(letters->fd, 0, SEEK_END);
    letters->torn = size > 0 && pread(letters->fd, &last, 1, size - 1) == 1 && last != '\n';
    return 0;
}

static int write_to_file(tr_dead_letters *letters, const tr_value *row, tr_error *error)
{
    tr_buffer *line = &letters->text;
    tr_buffer_add_string(line, letters->torn ? "\n" : "");
    letters->torn = false;
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        tr_buffer_printf(line, "%c\"%s\":", i ? ',' : '{', fields[i].name);
        tr_json_add_value(line, fields[i].type, &row[i], 0, &letters->arena);
    }
    tr_buffer_add_string(line, "}\n");
    for (size_t done = 0; done < line->length;) {
        ssize_t written = write(letters->fd, line->data + done, line->length - done);
        if (written < 0)
            return tr_fail_errno(error, "cannot write %s", letters->path);
        done += (size_t)written;
    }
    return 0;
}

static int write_to_topic(tr_dead_letters *letters, tr_value *row, tr_error *error)
{
    tr_sink *sink = letters->topic;
    if (!letters->open) {
        letters->open = true;
        TR_TRY(sink->type->claim(sink, &(tr_claim){0}, NULL, error));
        if (sink->type->define)
            TR_TRY(sink->type->define(sink, &letter_table, false, error));
    }
    return sink->type->write(sink, &(tr_change){.op = TR_INSERT, .table = &letter_table, .after = row}, 1, error);
}

/* Releases the lock. One failure spoils the session, since earlier letters may be lost with it. */
static int finish(tr_dead_letters *letters, tr_error *error)
{
    bool failed = letters->failure.kind != TR_OK;
    if (failed)
        tr_fail(error, letters->failure.kind, "keeping a dead letter: %s", letters->failure.message);
    pthread_mutex_unlock(&letters->lock);
    return failed ? -1 : 0;
}

tr_map tr_dead_letters_take_unkept(tr_dead_letters *letters)
{
    pthread_mutex_lock(&letters->lock);
    tr_map names = letters->unkept;
    letters->unkept = (tr_map){0};
    pthread_mutex_unlock(&letters->lock);
    return names;
}

/* `unkept` is the name of the view or sink table that refused it, or NULL. */
static int add_letter(tr_dead_letters *letters, const tr_rejection *rejection, const char *unkept, tr_error *cause)
{
    pthread_mutex_lock(&letters->lock);
    if (unkept)
        tr_map_put(&letters->unkept, unkept, letters);
    if (letters->failure.kind == TR_OK && !letters->topic && !letters->open)
        open_file(letters, &letters->failure);
    if (letters->failure.kind == TR_OK) {
        tr_arena_reset(&letters->arena);
        letters->text.length = 0;
        tr_value *row = make_letter(letters, rejection, cause->message);
        letters->unflushed = true;
        if ((letters->topic ? write_to_topic(letters, row, &letters->failure)
                            : write_to_file(letters, row, &letters->failure)) == 0) {
            tr_metric_add(tr_metric_get(&dead_letters_total), 1);
            tr_log(TR_LOG_WARNING, "%s%s was kept as a dead letter in %s",
                   rejection->change ? "a row of " : "a message",
                   rejection->change ? rejection->change->table->full_name : "",
                   letters->topic ? letters->definition->settings.dead_letter_topic : letters->path);
        }
    }
    return finish(letters, cause);
}

int tr_dead_letters_flush(tr_dead_letters *letters, tr_error *error)
{
    pthread_mutex_lock(&letters->lock);
    if (letters->failure.kind == TR_OK && letters->unflushed) {
        if (letters->topic)
            letters->topic->type->commit(letters->topic, &(tr_checkpoint){0}, &letters->failure);
        else if (fdatasync(letters->fd) < 0)
            tr_fail_errno(&letters->failure, "cannot sync %s", letters->path);
        letters->unflushed = false;
        /* The file is opened anew for the next letter, so that it can be moved away while the daemon runs. */
        if (!letters->topic) {
            close(letters->fd);
            letters->open = false;
        }
    }
    return finish(letters, error);
}

/* Makes the cause fit for the log. Returns -1. */
static int stop_run(const tr_definition *definition, const tr_rejection *rejection, tr_error *cause)
{
    if (!may_hold_withheld(definition, rejection))
        return -1;
    return tr_fail(cause, TR_DATA, "the message%s%s (%s:%lu) cannot be read; " TR_REASON_WITHHELD,
                   rejection->table ? " of " : "", rejection->table ? rejection->table->full_name : "",
                   rejection->partition, (unsigned long)rejection->offset);
}

int tr_reject(const tr_host *host, const tr_rejection *rejection, tr_error *cause)
{
    const tr_definition *definition = host->context;
    const char *table = rejection->change ? rejection->change->table->full_name : NULL;
    if (rejection->is_late)
        return definition->rehearsal_rejects ? 0 : add_letter(definition->dead_letters, rejection, NULL, cause);
    if (host == &definition->sink_host)
        tr_pauses_blame(definition->pauses, NULL, table, cause);
    else
        tr_pauses_blame(definition->pauses, rejection->view ? rejection->view : table, NULL, cause);
    if (definition->settings.on_error != TR_ON_ERROR_DEAD_LETTER)
        return stop_run(definition, rejection, cause);
    if (definition->rehearsal_rejects)
        ++*definition->rehearsal_rejects;
    else
        TR_TRY(add_letter(definition->dead_letters, rejection, host == &definition->sink_host ? table : rejection->view,
                          cause));
    bool is_message = !rejection->change && !rejection->is_group;
    const char *view = is_message ? tr_views_needing_every_change(definition->views, rejection->table) : NULL;
    if (view) {
        stop_run(definition, rejection, cause);
        return tr_fail(cause, TR_DATA,
                       "%s; the message cannot be skipped, since view %s may need it; mend the cause, or let the view "
                       "miss rows by giving it `rebuild: empty`, or `append-only: true` if its table only gets inserts",
                       cause->message, view);
    }
    /* A sink may reject a row in the middle of its commit, after the run loop's own flush. */
    return host == &definition->sink_host ? tr_dead_letters_flush(definition->dead_letters, cause) : 0;
}

void tr_dead_letters_reset(tr_dead_letters *letters)
{
    if (letters->open && letters->topic)
        letters->topic->type->release(letters->topic);
    else if (letters->open)
        close(letters->fd);
    letters->open = letters->unflushed = false;
    letters->failure.kind = TR_OK;
    tr_map_free(&letters->unkept);
}

static void add_setting(tr_node *block, const tr_node **items, const tr_node *like, const char *key, const char *value,
                        tr_arena *arena)
{
    tr_node *node = TR_NEW(arena, tr_node, 1);
    *node = (tr_node){.place = like->place, .key_place = like->key_place, .key = key, .text = value};
    items[block->count++] = node;
}

static bool says_how_to_connect(const char *key)
{
    static const char *const starts[] = {SERVERS,
                                         "properties.metadata.broker.list",
                                         "properties.security.",
                                         "properties.ssl.",
                                         "properties.sasl.",
                                         "properties.enable."};
    for (size_t i = 0; i < TR_COUNT(starts); i++)
        if (tr_starts_with(key, starts[i]))
            return true;
    return false;
}

/* The block that a user would write for a Kafka sink on the dead-letter topic. */
static const tr_node *topic_block(tr_definition *d, const tr_node *settings, const tr_node *topic)
{
    bool own = d->settings.dead_letter_properties.count;
    const tr_node *from =
        own ? settings : tr_node_get(d->root, tr_same(d->sink->type->name, "kafka") ? "sink" : "source");
    const tr_node **items = TR_NEW(&d->arena, const tr_node *, from->count + 3);
    tr_node *block = TR_NEW(&d->arena, tr_node, 1);
    *block = (tr_node){.kind = TR_NODE_MAP, .place = topic->place, .items = items};
    add_setting(block, items, topic, "topic", topic->text, &d->arena);
    add_setting(block, items, topic, "value.format", "json", &d->arena);
    add_setting(block, items, topic, "sink.delivery-guarantee", "at-least-once", &d->arena);
    for (size_t i = 0; i < from->count; i++) {
        const tr_node *member = from->items[i];
        if (member->text &&
            (own ? tr_starts_with(member->key, "dead-letter.properties.") : says_how_to_connect(member->key)))
            add_setting(block, items, member, member->key + (own ? strlen("dead-letter.") : 0), member->text,
                        &d->arena);
    }
    return block;
}

static int check_topic(const tr_definition *d, const tr_node *block, tr_error *error)
{
    const tr_node *ours = tr_node_get(block, SERVERS), *theirs = tr_node_get(tr_node_get(d->root, "source"), SERVERS);
    if (!ours && !tr_node_get(block, "properties.metadata.broker.list"))
        return tr_fail_at(error, block->place, "dead-letter.topic needs dead-letter." SERVERS);
    const tr_source *source = d->source;
    if (ours && theirs && tr_same(ours->text, theirs->text) && source->type->reads &&
        source->type->reads(source, "kafka", &(tr_table){.full_name = d->settings.dead_letter_topic}))
        return tr_fail_at(error, block->place,
                          "the source would read its own dead letters; give dead-letter.topic a name that the source "
                          "does not match");
    return 0;
}

static tr_sink *create_topic_sink(tr_definition *d, tr_host *host, const tr_node *settings, tr_diagnostics *diagnostics)
{
    const tr_sink_type *const *type = tr_sink_types;
    while (*type && !tr_same((*type)->name, "kafka"))
        type++;
    const tr_node *block = topic_block(d, settings, tr_node_get(settings, "dead-letter.topic"));
    tr_error error;
    if (check_topic(d, block, &error) < 0) {
        tr_diagnose_error(diagnostics, &error);
        return NULL;
    }
    void *config = *type ? tr_arena_zeroed(&d->arena, (*type)->config_size) : NULL;
    *host = d->sink_host;
    host->pipeline = tr_arena_format(&d->arena, "%s-dead-letters", d->settings.name);
    host->compatibility = TR_NATIVE;
    host->context = TR_NEW(&d->arena, tr_definition, 1); /* has no dead letters, so a rejected letter stops the run */
    if (!config || tr_options_read(block, "dead-letter.topic, under dead-letter.,", (*type)->options, config, &d->arena,
                                   diagnostics) < 0)
        return NULL;
    return (*type)->create(config, block, host, diagnostics);
}

tr_dead_letters *tr_dead_letters_create(tr_definition *d, tr_diagnostics *diagnostics)
{
    const tr_pipeline_settings *s = &d->settings;
    const tr_node *block = tr_node_get(d->root, "pipeline");
    if (s->on_error != TR_ON_ERROR_DEAD_LETTER && !tr_views_emit_final(d->views)) {
        if (s->dead_letter_path || s->dead_letter_topic)
            tr_diagnose(diagnostics, TR_WARNING, block->key_place,
                        "dead letters are kept only with on-error: dead-letter");
        return NULL;
    }
    if (s->dead_letter_path && s->dead_letter_topic)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(block, "dead-letter.topic"),
                    "set either dead-letter.topic or dead-letter.path, not both");
    tr_dead_letters *letters = tr_alloc(sizeof *letters);
    pthread_mutex_init(&letters->lock, NULL);
    letters->definition = d;
    letters->path = s->dead_letter_path
                        ? s->dead_letter_path
                        : tr_arena_format(&d->arena, "%s/dead-letters.jsonl", d->sink_host.state_directory);
    if (s->dead_letter_topic)
        letters->topic = create_topic_sink(d, &letters->topic_host, block, diagnostics);
    tr_metric_get(&dead_letters_total);
    return letters;
}

void tr_dead_letters_free(tr_dead_letters *letters)
{
    tr_dead_letters_reset(letters);
    if (letters->topic)
        letters->topic->type->close(letters->topic);
    tr_arena_free(&letters->arena);
    tr_buffer_free(&letters->text);
    pthread_mutex_destroy(&letters->lock);
    free(letters);
}

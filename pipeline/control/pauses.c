#include "pipeline/control/pauses.h"

#include <ctype.h>
#include <pthread.h>

#include "core/base/log.h"
#include "core/base/secret.h"

typedef struct {
    const char *input, *sink_table, *reason;
    bool answered; /* a request that is still waiting has had its try, and failed */
} pause_entry;

struct tr_pauses {
    pthread_mutex_t lock;
    tr_arena arena;
    TR_LIST(pause_entry) list;
    pause_entry blamed; /* in this session, if it has a reason */
    bool lifted;        /* by a request, and nothing was committed since */
};

tr_pauses *tr_pauses_create(const tr_definition *definition, tr_diagnostics *diagnostics)
{
    if (definition->settings.on_error != TR_ON_ERROR_PAUSE)
        return NULL;
    if (!definition->source->can_snapshot)
        tr_diagnose(diagnostics, TR_PROBLEM, tr_node_place(tr_node_get(definition->root, "pipeline"), "on-error"),
                    "pause-table discards a table's changes until it is copied again, and the %s source cannot copy a "
                    "table; use stop or dead-letter",
                    definition->source->type->name);
    tr_pauses *self = tr_alloc(sizeof *self);
    pthread_mutex_init(&self->lock, NULL);
    return self;
}

void tr_pauses_free(tr_pauses *self)
{
    if (!self)
        return;
    pthread_mutex_destroy(&self->lock);
    tr_arena_free(&self->arena);
    free(self->list.items);
    free(self);
}

static pause_entry *find(const tr_pauses *self, const char *input, const char *sink_table)
{
    for (size_t i = 0; i < self->list.count; i++) {
        pause_entry *each = &self->list.items[i];
        if ((!each->input || tr_same(each->input, input)) &&
            (!each->sink_table || tr_same(each->sink_table, sink_table)))
            return each;
    }
    return NULL;
}

static bool is_lasting(const tr_error *error)
{
    return error->kind == TR_DATA || error->kind == TR_CONFIG;
}

void tr_pauses_blame(tr_pauses *self, const char *input, const char *sink_table, const tr_error *cause)
{
    if (!self || !is_lasting(cause) || (!input && !sink_table))
        return;
    TR_AUTO(tr_buffer) reason = {0};
    tr_secret_mask(&reason, cause->message);
    pthread_mutex_lock(&self->lock);
    if (!self->blamed.reason && !find(self, input, sink_table))
        self->blamed = (pause_entry){tr_arena_string(&self->arena, input), tr_arena_string(&self->arena, sink_table),
                                     tr_arena_string(&self->arena, tr_buffer_string(&reason))};
    pthread_mutex_unlock(&self->lock);
}

static bool continues_name(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (c & 0x80);
}

void tr_pauses_blame_named(tr_pauses *self, const tr_flows *flows, const tr_error *cause)
{
    TR_MAP_EACH (entry, &flows->inputs) {
        TR_AUTO(char) *subject = tr_format("view %s: ", entry->key);
        if (cause->kind == TR_DATA && tr_starts_with(cause->message, subject))
            tr_pauses_blame(self, entry->key, NULL, cause);
    }
    const char *first = NULL, *name = NULL;
    TR_MAP_EACH (entry, &flows->sink_tables)
        for (const char *at = cause->message; self && cause->kind == TR_DATA && (at = strstr(at, entry->key)); at++)
            if ((!first || at < first) && (at == cause->message || at[-1] == ' ') &&
                !continues_name(at[entry->key_length])) {
                first = at;
                name = entry->key;
            }
    tr_pauses_blame(self, NULL, name, cause);
}

bool tr_pauses_settle(tr_pauses *self, const tr_error *error, bool committed)
{
    if (!self)
        return false;
    bool pauses = self->blamed.reason && is_lasting(error);
    self->lifted &= !committed || error->kind == TR_RESTART;
    self->blamed.answered = self->lifted;
    if (pauses) {
        TR_PUSH(self->list, self->blamed);
        tr_log(TR_LOG_ERROR, TR_PAUSED, self->blamed.input ? self->blamed.input : self->blamed.sink_table,
               self->blamed.reason);
    }
    self->blamed = (pause_entry){0};
    return pauses;
}

const char *tr_pauses_find(tr_pauses *self, const char *input, const char *sink_table)
{
    if (!self)
        return NULL;
    pthread_mutex_lock(&self->lock);
    const pause_entry *found = find(self, input, sink_table);
    const char *reason = found ? found->reason : NULL;
    pthread_mutex_unlock(&self->lock);
    return reason;
}

bool tr_pauses_lift(tr_pauses *self, const char *input, const char *sink_table)
{
    if (!self)
        return false;
    pthread_mutex_lock(&self->lock);
    bool lifted = false;
    for (pause_entry *found; (found = find(self, input, sink_table)); lifted = self->lifted = true) {
        if (found->answered) {
            found->answered = self->lifted = false;
            break;
        }
        *found = self->list.items[--self->list.count];
    }
    pthread_mutex_unlock(&self->lock);
    return lifted;
}

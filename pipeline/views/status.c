#include "pipeline/views/status.h"

#include "core/table.h"

enum { VERSION = 1 };

#define FIELDS "{s:i, s:i, s:I, s:s, s:I, s:b, s:b}"

int tr_view_status_read(const char *key, const char *text, tr_arena *arena, tr_view_status *status, tr_error *error)
{
    TR_AUTO(json_t) *json = json_loads(text, 0, NULL);
    int version, phase, sent, replaces;
    json_int_t fingerprint, generation;
    const char *shape;
    if (json_unpack(json, FIELDS, "version", &version, "phase", &phase, "fingerprint", &fingerprint, "shape", &shape,
                    "generation", &generation, "sent", &sent, "replaces", &replaces) < 0 ||
        version != VERSION)
        return tr_fail(error, TR_CONFIG, "%s in the sink's position was written by a newer tailrace; upgrade this one",
                       key);
    *status = (tr_view_status){phase, fingerprint, tr_arena_string(arena, shape), generation, sent, replaces};
    return 0;
}

void tr_view_status_write(tr_position *changes, const char *key, const tr_view_status *status)
{
    TR_AUTO(json_t) *json =
        json_pack(FIELDS, "version", VERSION, "phase", (int)status->phase, "fingerprint",
                  (json_int_t)status->fingerprint, "shape", status->shape, "generation", (json_int_t)status->generation,
                  "sent", status->sent, "replaces", status->replaces);
    TR_AUTO(char) *text = json_dumps(json, JSON_COMPACT);
    tr_position_set(changes, key, text);
}

tr_view_status tr_view_status_stale(const tr_view_status *status)
{
    return (tr_view_status){.phase = TR_VIEW_WANTED, .shape = "", .sent = status->sent};
}

#include "pipeline/record.h"

enum { FORMAT_VERSION = 1 };

char *tr_record_key(const char *kind, const char *id)
{
    return tr_format("pipeline:%s:%s", kind, id);
}

char *tr_record_print(json_t *record)
{
    json_object_set_new(record, "version", json_integer(FORMAT_VERSION));
    return json_dumps(record, JSON_COMPACT);
}

int tr_record_each(const tr_position *position, const char *kind, tr_record_visitor *visit, void *context,
                   tr_error *error)
{
    TR_AUTO(char) *prefix = tr_record_key(kind, "");
    for (size_t i = 0; i < tr_position_count(position); i++) {
        const char *key, *value;
        tr_position_at(position, i, &key, &value);
        if (!value || !tr_starts_with(key, prefix))
            continue;
        TR_AUTO(json_t) *record = json_loads(value, 0, NULL);
        json_int_t version = json_integer_value(json_object_get(record, "version"));
        if (version > FORMAT_VERSION)
            return tr_fail(error, TR_CONFIG,
                           "the stored position was written by a newer tailrace (format %d of %s); upgrade this one",
                           (int)version, key);
        if (version < 1)
            return tr_fail(error, TR_CONFIG, "the entry %s of the stored position is damaged", key);
        TR_TRY(visit(context, key + strlen(prefix), record, error));
    }
    return 0;
}

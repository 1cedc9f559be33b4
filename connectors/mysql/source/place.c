#include "connectors/mysql/source/place.h"

#include <stdio.h>

#define PLACE_KEY "mysql:place"

int tr_my_place_read(const tr_checkpoint *checkpoint, tr_my_place *place, tr_error *error)
{
    TR_AUTO(json_t) *json = NULL;
    TR_TRY(tr_checkpoint_read_json(checkpoint, PLACE_KEY, TR_MY_RECORD_VERSION, &json, error));
    *place = (tr_my_place){
        .exists = json,
        .offset = (uint64_t)tr_number_in(json, "offset"),
        .born = (uint32_t)tr_number_in(json, "born"),
        .anchor = (uint64_t)tr_number_in(json, "anchor"),
        .anchor_hash = (uint64_t)tr_number_in(json, "anchor_hash"),
        .has_gtids = tr_flag_in(json, "has_gtids"),
        .transactions = (uint64_t)tr_number_in(json, "transactions"),
        .events = (uint64_t)tr_number_in(json, "events"),
        .prepared = {(uint64_t)tr_number_in(json, "prepared_file"), (uint64_t)tr_number_in(json, "prepared_offset")},
        .since_ms = tr_number_in(json, "since_ms"),
        .last_table_id = (uint64_t)tr_number_in(json, "last_table_id"),
        .trusted = json_incref(json_object_get(json, "trusted")),
        .trusted_until = {(uint64_t)tr_number_in(json, "trusted_file"), (uint64_t)tr_number_in(json, "trusted_offset")},
    };
    snprintf(place->server, sizeof place->server, "%s", tr_string_in(json, "server"));
    snprintf(place->file, sizeof place->file, "%s", tr_string_in(json, "file"));
    if (!tr_my_gtids_parse(&place->gtids, tr_string_in(json, "gtids")))
        return tr_fail(error, TR_CONFIG, PLACE_KEY " in the sink's position is damaged");
    return 0;
}

void tr_my_place_write(tr_batch *batch, const tr_my_place *place)
{
    TR_AUTO(tr_buffer) gtids = {0};
    tr_my_gtids_print(&gtids, place->gtids.items, place->gtids.count);
    TR_AUTO(json_t) *json = json_pack("{ss ss sb ss sO*}", "server", place->server, "file", place->file, "has_gtids",
                                      place->has_gtids, "gtids", tr_buffer_string(&gtids), "trusted", place->trusted);
    const struct {
        const char *key;
        uint64_t value;
    } numbers[] = {
        {"offset", place->offset},
        {"born", place->born},
        {"anchor", place->anchor},
        {"anchor_hash", place->anchor_hash},
        {"transactions", place->transactions},
        {"events", place->events},
        {"prepared_file", place->prepared.file},
        {"prepared_offset", place->prepared.offset},
        {"since_ms", (uint64_t)place->since_ms},
        {"last_table_id", place->last_table_id},
        {"trusted_file", place->trusted_until.file},
        {"trusted_offset", place->trusted_until.offset},
    };
    for (size_t i = 0; i < TR_COUNT(numbers); i++)
        if (numbers[i].value)
            json_object_set_new(json, numbers[i].key, json_integer((json_int_t)numbers[i].value));
    TR_AUTO(char) *text = tr_checkpoint_print_json(json, TR_MY_RECORD_VERSION);
    tr_batch_record(batch, PLACE_KEY, text);
}

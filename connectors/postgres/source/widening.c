#include "connectors/postgres/source/widening.h"

#include "connectors/postgres/source/evolution.h"
#include "connectors/postgres/source/session.h"

/* `columns` has each one's type and modifier, by its name. One that was added would have lost its fill. */
static bool only_widens_integers(const tr_pg_schema *schema, const json_t *columns)
{
    for (size_t i = 0; i < schema->columns.count; i++) {
        const tr_pg_schema_column *old = &schema->columns.items[i];
        const json_t *now = json_object_get(columns, old->name);
        int64_t type = json_integer_value(json_array_get(now, 0)),
                modifier = json_integer_value(json_array_get(now, 1));
        if ((type != old->type || modifier != old->modifier) && !tr_pg_integer_widens(old->type, type))
            return false;
    }
    return json_object_size(columns) == schema->columns.count;
}

int tr_pg_take_widening(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error)
{
    TR_AUTO(json_t) *rewrite = json_loadb(message->body, message->length, 0, NULL);
    int64_t oid = tr_number_in(rewrite, "table");
    TR_MAP_EACH (each, &session->tables) {
        tr_pg_table *table = each->value;
        const tr_pg_schema_member *known = tr_pg_schema_member_of(table->schema, oid);
        if (!known || known->filenode != tr_number_in(rewrite, "from") || table->copy.progress.state != TR_TABLE_LIVE ||
            !only_widens_integers(table->schema, json_object_get(rewrite, "columns")))
            continue;
        tr_pg_schema *schema = tr_pg_schema_copy(table->schema);
        tr_pg_schema_member *member = tr_pg_schema_member_of(schema, oid);
        member->filenode = tr_number_in(rewrite, "to");
        member->toast = tr_number_in(rewrite, "toast");
        tr_pg_set_text(&schema->signature, NULL);
        TR_TRY(tr_pg_adopt(session, table, schema, error));
        TR_TRY(tr_pg_declare_live(session, table, error));
    }
    return 0;
}

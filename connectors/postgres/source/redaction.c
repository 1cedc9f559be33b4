#include "connectors/postgres/source/redaction.h"

static int64_t digest(const char *detail)
{
    return (int64_t)(tr_hash_string(detail, 0) >> 1 | 1);
}

bool tr_pg_mark_redacted(tr_pg_schema *schema, const tr_table *declared)
{
    bool changed = false;
    for (size_t i = 0; i < schema->columns.count; i++) {
        changed |= schema->columns.items[i].redacted != declared->columns[i].withheld;
        schema->columns.items[i].redacted = declared->columns[i].withheld;
    }
    return changed;
}

tr_pg_schema *tr_pg_redact(const tr_pg_schema *schema)
{
    tr_pg_schema *copy = tr_pg_schema_copy(schema);
    for (size_t i = 0; i < copy->columns.count; i++) {
        tr_pg_schema_column *column = &copy->columns.items[i];
        if (!column->redacted)
            continue;
        tr_pg_set_text(&column->comment, NULL);
        tr_pg_set_text(&column->default_text, NULL);
        tr_pg_set_text(&column->fill, NULL);
        bool partitions = !copy->partitioned_by || column->attnum == copy->partitioned_by;
        for (size_t at = 0; partitions && at < copy->members.count; at++)
            tr_pg_set_text(&copy->members.items[at].bound, NULL);
        if (strstr(column->detail, "\"types\"")) {
            column->detail_digest = digest(column->detail);
            tr_pg_set_text(&column->detail, NULL);
        }
    }
    return copy;
}

bool tr_pg_unredact(tr_pg_schema *schema, const tr_pg_schema *present)
{
    bool same = true;
    for (size_t i = 0; i < schema->columns.count; i++) {
        tr_pg_schema_column *column = &schema->columns.items[i];
        const tr_pg_schema_column *now = tr_pg_schema_column_at(present, column->attnum);
        now = now && now->type == column->type ? now : NULL;
        if (column->redacted && now) {
            tr_pg_set_text(&column->comment, now->comment);
            tr_pg_set_text(&column->default_text, now->default_text);
            tr_pg_set_text(&column->fill, now->fill);
        }
        /* A column that is gone, or has another type by now, is read as text for what remains of its backlog. */
        if (column->detail_digest)
            tr_pg_set_text(&column->detail,
                           now ? now->detail : "{\"version\":1,\"kind\":\"builtin\",\"base\":\"text\"}");
        same &= !column->detail_digest || !now || digest(now->detail) == column->detail_digest;
        column->detail_digest = 0;
    }
    return same;
}

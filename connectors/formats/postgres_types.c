#include "connectors/formats/postgres_types.h"

#include <ctype.h>

static const struct {
    const char *name, *base; /* `base` is NULL if it is the name */
    tr_kind kind;
} builtins[] = {
    {"boolean", "bool", TR_BOOLEAN},
    {"smallint", "int2", TR_SMALLINT},
    {"integer", "int4", TR_INT},
    {"bigint", "int8", TR_BIGINT},
    {"real", "float4", TR_FLOAT},
    {"double precision", "float8", TR_DOUBLE},
    {"numeric", NULL, TR_DECIMAL},
    {"bytea", NULL, TR_BYTES},
    {"date", NULL, TR_DATE},
    {"time without time zone", "time", TR_TIME},
    {"timestamp without time zone", "timestamp", TR_TIMESTAMP},
    {"timestamp with time zone", "timestamptz", TR_TIMESTAMP_LTZ},
    {"time with time zone", "timetz", TR_STRING},
    {"character", "bpchar", TR_STRING},
    {"character varying", "varchar", TR_STRING},
    {"bit varying", "varbit", TR_STRING},
};

/* These are all STRING. */
static const char others[] =
    " bit box bpchar cidr circle datemultirange daterange inet int4multirange int4range "
    "int8multirange int8range interval json jsonb jsonpath line lseg macaddr macaddr8 money name "
    "nummultirange numrange oid path pg_lsn point polygon text tsmultirange tsquery tsrange "
    "tstzmultirange tstzrange tsvector uuid xml ";

/* The end of the "(12,2)" that starts at `at`, or NULL if it is anything else. */
static const char *skip_modifier(const char *at)
{
    for (int i = 0; i < 2 && *at == (i ? ',' : '('); i++) {
        at += 1 + (i && at[1] == '-');
        if (!isdigit((unsigned char)*at))
            return NULL;
        at += strspn(at, "0123456789");
    }
    return *at == ')' ? at + 1 : NULL;
}

void tr_column_set_builtin(tr_column *column, const char *name, tr_arena *arena)
{
    const char *open = strchrnul(name, '('), *rest = *open ? skip_modifier(open) : open;
    if (!rest)
        return;
    char *bare = tr_arena_format(arena, "%.*s%s", (int)(open - name), name, rest);
    size_t length = strlen(bare);
    bool array = length > 2 && strcmp(bare + length - 2, "[]") == 0;
    if (array)
        bare[length - 2] = 0;

    const char *base = !strchr(bare, ' ') && strstr(others, tr_arena_format(arena, " %s ", bare)) ? bare : NULL;
    tr_kind kind = TR_STRING;
    for (size_t i = 0; i < TR_COUNT(builtins); i++) {
        if (strcmp(bare, builtins[i].name) == 0) {
            base = builtins[i].base ? builtins[i].base : bare;
            kind = builtins[i].kind;
        }
    }
    const tr_type *type = array && column->type->kind == TR_ARRAY ? column->type->fields->type : column->type;
    if (!base || type->kind != kind)
        return;
    bool bits = *open && (tr_same(base, "bit") || tr_same(base, "varbit"));
    column->native = tr_arena_string(arena, name);
    column->native_detail = tr_arena_format(
        arena, "{\"version\":1,\"base\":\"%s\",\"kind\":\"builtin\"%s%s}", base, array ? ",\"array\":true" : "",
        bits ? tr_arena_format(arena, ",\"modifier\":%ld", strtol(open + 1, NULL, 10)) : "");
}

#include "connectors/formats/mysql_ddl.h"

#include <ctype.h>

#include "connectors/formats/mysql_types.h"
#include "core/types/text.h"

/* What may follow ADD, DROP or RENAME in place of a column's name. */
#define NO_COLUMN "INDEX KEY PRIMARY UNIQUE FOREIGN CONSTRAINT CHECK FULLTEXT SPATIAL PARTITION"

static void skip_condition(tr_mysql_tokens *tokens)
{
    if (tr_mysql_take(tokens, "IF")) {
        tr_mysql_take(tokens, "NOT");
        tr_mysql_take(tokens, "EXISTS");
    }
}

static bool ends_clause(const tr_mysql_tokens *tokens)
{
    return tokens->kind == TR_MYSQL_END || tr_mysql_at(tokens, ", ) ;");
}

/* Passes one token, or all that is in a pair of parentheses. */
static void skip_item(tr_mysql_tokens *tokens)
{
    int depth = 0;
    do {
        depth += tr_mysql_at(tokens, "(") - tr_mysql_at(tokens, ")");
        tr_mysql_next(tokens);
    } while (depth > 0 && tokens->kind != TR_MYSQL_END);
}

static tr_ddl_table read_table(tr_mysql_tokens *tokens)
{
    const char *first = tr_mysql_next(tokens);
    return tr_mysql_take(tokens, ".") ? (tr_ddl_table){first, tr_mysql_next(tokens)} : (tr_ddl_table){.name = first};
}

/* Sets the fill to a constant, or to NULL. Returns false if the default is anything else. */
static bool read_default(tr_mysql_tokens *tokens, const char **fill)
{
    *fill = NULL;
    if (tr_mysql_take(tokens, "NULL"))
        return true;
    if (tr_mysql_at(tokens, "TRUE FALSE")) {
        *fill = tr_mysql_at(tokens, "TRUE") ? "1" : "0";
        return true;
    }
    if (tokens->kind == TR_MYSQL_WORD && tokens->text[0] == '_') /* a character set */
        tr_mysql_next(tokens);
    /* Canal prints a BIT as a number. */
    if (tr_mysql_take(tokens, "B")) {
        *fill = tr_arena_format(tokens->arena, "%llu", strtoull(tr_mysql_next(tokens), NULL, 2));
        return true;
    }
    const char *sign = tr_mysql_take(tokens, "-") ? "-" : "";
    bool number = tokens->kind == TR_MYSQL_WORD && !tokens->text[strspn(tokens->text, "0123456789.")];
    if (!number && (tokens->kind != TR_MYSQL_STRING || tokens->has_nul))
        return false;
    *fill = tr_arena_format(tokens->arena, "%s%s", sign, tr_mysql_next(tokens));
    return tokens->kind != TR_MYSQL_STRING; /* which would be joined to it */
}

/* What older rows get for a NOT NULL column with no default. A date gets the zero date, which is NULL here. */
static const char *implicit_default(const tr_mysql_tokens *type_name, const tr_spelling *spelling)
{
    tr_kind kind = spelling->type->kind;
    if (spelling->form == TR_FORM_ENUM_POSITION && spelling->labels.count)
        return spelling->labels.items[0];
    if (tr_kind_is_number(kind) || tr_mysql_at(type_name, "BIT"))
        return "0";
    if (tr_mysql_at(type_name, "TIME JSON"))
        return tr_mysql_at(type_name, "TIME") ? "00:00:00" : "null";
    return kind == TR_STRING || kind == TR_BYTES ? "" : NULL;
}

/* Gives the fill its text form. Returns false if it is no value of the type. */
static bool respell_fill(tr_ddl_step *step, tr_arena *arena)
{
    tr_value value = {.bytes = step->fill, .length = (uint32_t)strlen(step->fill)};
    tr_error error;
    if (step->type->kind >= TR_DATE && tr_mysql_is_zero_date(tr_bytes_of(step->fill))) {
        step->fill = NULL;
        step->fill_is_zero_date = true;
        return true;
    }
    if (step->type->kind != TR_BYTES && tr_text_parse(step->type, step->fill, value.length, arena, &value, &error) < 0)
        return false;
    TR_AUTO(tr_buffer) text = {0};
    tr_text_print(&text, step->type, &value);
    step->fill = tr_arena_copy(arena, text.data, text.length);
    return true;
}

static const char *spell_type(tr_mysql_tokens tokens)
{
    char *name = tr_arena_string(tokens.arena, tr_mysql_next(&tokens));
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return tr_mysql_take(&tokens, "(") && tokens.kind == TR_MYSQL_WORD
               ? tr_arena_format(tokens.arena, "%s(%s)", name, tokens.text)
               : name;
}

/* ON DELETE CASCADE or ON UPDATE SET NULL, say, anywhere in the rest of the statement. */
static bool has_cascade(tr_mysql_tokens tokens)
{
    while (tokens.kind != TR_MYSQL_END) {
        if (!tr_mysql_take(&tokens, "ON"))
            tr_mysql_next(&tokens);
        else if (tr_mysql_take(&tokens, "DELETE UPDATE") && tr_mysql_at(&tokens, "CASCADE SET"))
            return true;
    }
    return false;
}

static void read_redefinition(tr_mysql_tokens *tokens, tr_ddl_table table, const char *column, tr_ddl_steps *steps)
{
    tr_ddl_step step = {TR_DDL_REDEFINE_COLUMN, table, .column = column, .type_name = spell_type(*tokens)};
    for (; !ends_clause(tokens); skip_item(tokens))
        step.fill_unknown |= tr_mysql_at(tokens, "AS AUTO_INCREMENT SERIAL");
    TR_PUSH(*steps, step);
}

static void read_new_column(tr_mysql_tokens *tokens, tr_ddl_table table, tr_ddl_steps *steps)
{
    tr_ddl_step step = {TR_DDL_ADD_COLUMN, table, .column = tr_mysql_next(tokens)};
    step.type_name = spell_type(*tokens);
    const tr_mysql_tokens type_name = *tokens;
    const tr_spelling spelling = tr_mysql_type_read(tokens);
    step.type = spelling.type;
    step.fill_unknown = tr_mysql_at(&type_name, "SERIAL");
    bool not_null = false, has_default = false;
    while (!ends_clause(tokens)) {
        if (tr_mysql_take(tokens, "DEFAULT")) {
            has_default = true;
            step.fill_unknown |= !read_default(tokens, &step.fill);
        } else if (tr_mysql_take(tokens, "NOT")) {
            not_null |= tr_mysql_take(tokens, "NULL");
        } else {
            step.fill_unknown |= tr_mysql_at(tokens, "AS AUTO_INCREMENT");
            skip_item(tokens);
        }
    }
    if (not_null && !has_default)
        step.fill = implicit_default(&type_name, &spelling);
    /* MySQL pads a BINARY to its length. */
    if (step.fill)
        step.fill_unknown |= tr_mysql_at(&type_name, "BINARY") || !respell_fill(&step, tokens->arena);
    TR_PUSH(*steps, step);
}

static bool names_column(tr_mysql_tokens *tokens)
{
    tr_mysql_tokens ahead = *tokens;
    /* MariaDB's own clauses start with words that may also be names. */
    bool other = tr_mysql_at(tokens, NO_COLUMN) ||
                 (tr_mysql_take(&ahead, "SYSTEM PERIOD VECTOR") && tr_mysql_at(&ahead, "VERSIONING FOR INDEX KEY"));
    tr_mysql_take(tokens, "COLUMN");
    skip_condition(tokens);
    return !other;
}

static void read_new_columns(tr_mysql_tokens *tokens, tr_ddl_table table, tr_ddl_steps *steps)
{
    if (!tr_mysql_take(tokens, "(")) {
        read_new_column(tokens, table, steps);
        return;
    }
    do {
        if (names_column(tokens))
            read_new_column(tokens, table, steps);
        while (!ends_clause(tokens))
            skip_item(tokens);
    } while (tr_mysql_take(tokens, ","));
    tr_mysql_take(tokens, ")");
}

static void read_clause(tr_mysql_tokens *tokens, tr_ddl_table table, tr_ddl_steps *steps)
{
    tr_ddl_step step = {.table = table};
    const tr_mysql_tokens verb = *tokens;
    tr_mysql_next(tokens);
    if (tr_mysql_at(&verb, "DROP TRUNCATE EXCHANGE") && tr_mysql_at(tokens, "PARTITION")) {
        step.kind = TR_DDL_MOVE_ROWS;
        while (!ends_clause(tokens) && !tr_mysql_take(tokens, "TABLE"))
            tr_mysql_next(tokens);
        step.new_table = ends_clause(tokens) ? step.new_table : read_table(tokens);
    } else if (tr_mysql_at(&verb, "CONVERT") && tr_mysql_take(tokens, "TABLE")) {
        TR_PUSH(*steps, (tr_ddl_step){TR_DDL_MOVE_ROWS, table, step.table = read_table(tokens)});
        step.kind = TR_DDL_DROP_TABLE;
    } else if (tr_mysql_at(&verb, "CONVERT") && tr_mysql_take(tokens, "PARTITION")) {
        while (!ends_clause(tokens) && !tr_mysql_take(tokens, "TABLE"))
            tr_mysql_next(tokens);
        step = (tr_ddl_step){TR_DDL_MOVE_ROWS, table, read_table(tokens)};
        TR_PUSH(*steps, (tr_ddl_step){TR_DDL_CREATE_TABLE, step.new_table});
    } else if (tr_mysql_at(&verb, "CONVERT DISCARD IMPORT")) {
        step.kind = tr_mysql_at(&verb, "CONVERT") ? TR_DDL_REDEFINE_COLUMN : TR_DDL_REWRITE_ROWS;
    } else if (tr_mysql_at(&verb, "MODIFY") && names_column(tokens)) {
        read_redefinition(tokens, table, tr_mysql_next(tokens), steps);
        return;
    } else if (tr_mysql_at(&verb, "RENAME") && !tr_mysql_at(tokens, "COLUMN " NO_COLUMN)) {
        tr_mysql_take(tokens, "TO AS =");
        step.kind = TR_DDL_RENAME_TABLE;
        step.new_table = read_table(tokens);
    } else if (!tr_mysql_at(&verb, "ADD DROP RENAME CHANGE") || !names_column(tokens)) {
        return;
    } else if (tr_mysql_at(&verb, "ADD")) {
        read_new_columns(tokens, table, steps);
        return;
    } else {
        step.kind = tr_mysql_at(&verb, "DROP") ? TR_DDL_DROP_COLUMN : TR_DDL_RENAME_COLUMN;
        step.column = tr_mysql_next(tokens);
        tr_mysql_take(tokens, "TO");
        step.new_column = tokens->text;
        if (tr_mysql_at(&verb, "CHANGE")) {
            tr_mysql_next(tokens);
            read_redefinition(tokens, table, step.column, steps);
        }
    }
    TR_PUSH(*steps, step);
}

/* MariaDB's WAIT 5 or NOWAIT, after a table's name. */
static void skip_wait(tr_mysql_tokens *tokens)
{
    if (tr_mysql_take(tokens, "WAIT"))
        tr_mysql_next(tokens);
    tr_mysql_take(tokens, "NOWAIT");
}

/* An UPDATE or a DELETE may write to any table that it joins, so every name in that part of it counts. */
static void read_written_tables(tr_mysql_tokens *tokens, tr_ddl_steps *steps)
{
    if (tr_mysql_at(tokens, "WITH"))
        while (tokens->kind != TR_MYSQL_END && !tr_mysql_at(tokens, "UPDATE DELETE"))
            skip_item(tokens);
    const tr_mysql_tokens verb = *tokens;
    tr_mysql_next(tokens);
    if (tr_mysql_at(&verb, "LOAD"))
        while (tokens->kind != TR_MYSQL_END && !tr_mysql_take(tokens, "TABLE"))
            tr_mysql_next(tokens);
    while (tr_mysql_at(tokens, "LOW_PRIORITY DELAYED HIGH_PRIORITY IGNORE INTO"))
        tr_mysql_next(tokens);
    if (!tr_mysql_at(&verb, "UPDATE DELETE")) {
        bool names_one = tr_mysql_at(&verb, "INSERT REPLACE LOAD");
        TR_PUSH(*steps, (tr_ddl_step){TR_DDL_WRITE_ROWS, names_one ? read_table(tokens) : (tr_ddl_table){0}});
        return;
    }
    for (int depth = 0; tokens->kind != TR_MYSQL_END && (depth > 0 || !tr_mysql_at(tokens, "SET WHERE"));) {
        depth += tr_mysql_at(tokens, "(") - tr_mysql_at(tokens, ")");
        if (tokens->kind == TR_MYSQL_SIGN || tr_mysql_at(tokens, "FROM JOIN ON AS USING"))
            tr_mysql_next(tokens);
        else
            TR_PUSH(*steps, (tr_ddl_step){TR_DDL_WRITE_ROWS, read_table(tokens)});
    }
}

static void read_statement(tr_mysql_tokens *tokens, tr_ddl_steps *steps)
{
    const tr_mysql_tokens verb = *tokens;
    if (tr_mysql_at(tokens, "INSERT REPLACE UPDATE DELETE LOAD WITH SELECT DO")) {
        read_written_tables(tokens, steps);
    } else if (tr_mysql_take(tokens, "TRUNCATE")) {
        tr_mysql_take(tokens, "TABLE");
        TR_PUSH(*steps, (tr_ddl_step){TR_DDL_TRUNCATE, read_table(tokens)});
    }
    if (!tr_mysql_at(&verb, "ALTER CREATE DROP RENAME"))
        return;
    tr_mysql_next(tokens);
    bool replaces = tr_mysql_take(tokens, "OR") && tr_mysql_take(tokens, "REPLACE"), ignores = false;
    for (; tr_mysql_at(tokens, "ONLINE OFFLINE IGNORE UNIQUE"); tr_mysql_next(tokens))
        ignores |= tr_mysql_at(tokens, "IGNORE");
    if ((replaces || tr_mysql_at(&verb, "DROP")) && tr_mysql_take(tokens, "DATABASE SCHEMA")) {
        skip_condition(tokens);
        TR_PUSH(*steps, (tr_ddl_step){TR_DDL_DROP_DATABASE, {tokens->text}});
        return;
    }
    if (tr_mysql_take(tokens, "INDEX")) {
        while (tokens->kind != TR_MYSQL_END && !tr_mysql_take(tokens, "ON"))
            tr_mysql_next(tokens);
        TR_PUSH(*steps, (tr_ddl_step){TR_DDL_ALTER_TABLE, read_table(tokens)});
        return;
    }
    if (!tr_mysql_take(tokens, "TABLE TABLES"))
        return;
    skip_condition(tokens);
    tr_ddl_table table = read_table(tokens);
    skip_wait(tokens);
    if (tr_mysql_at(&verb, "ALTER")) {
        TR_PUSH(*steps, (tr_ddl_step){TR_DDL_ALTER_TABLE, table});
        if (ignores)
            TR_PUSH(*steps, (tr_ddl_step){TR_DDL_REWRITE_ROWS, table});
        if (has_cascade(*tokens))
            TR_PUSH(*steps, (tr_ddl_step){TR_DDL_ADD_CASCADE, table});
    }
    if (tr_mysql_at(&verb, "CREATE")) {
        if (replaces)
            TR_PUSH(*steps, (tr_ddl_step){TR_DDL_DROP_TABLE, table});
        TR_PUSH(*steps, (tr_ddl_step){TR_DDL_CREATE_TABLE, table});
        return;
    }
    for (;;) {
        if (tr_mysql_at(&verb, "ALTER"))
            read_clause(tokens, table, steps);
        else if (tr_mysql_at(&verb, "DROP"))
            TR_PUSH(*steps, (tr_ddl_step){TR_DDL_DROP_TABLE, table});
        else if (tr_mysql_take(tokens, "TO"))
            TR_PUSH(*steps, (tr_ddl_step){TR_DDL_RENAME_TABLE, table, read_table(tokens)});
        while (!ends_clause(tokens))
            skip_item(tokens);
        if (!tr_mysql_take(tokens, ","))
            return;
        if (!tr_mysql_at(&verb, "ALTER")) {
            table = read_table(tokens);
            skip_wait(tokens);
        }
    }
}

const char *tr_mysql_shadowed_table(const char *name, tr_arena *arena)
{
    static const char *const endings[] = {"_gho", "_ghc", "_ghk", "_del", "_new", "_old"};
    const char *ending = strrchr(name, '_');
    for (size_t i = 0; name[0] == '_' && ending > name && i < TR_COUNT(endings); i++) {
        if (tr_same(ending, endings[i]))
            return tr_arena_copy(arena, name + 1, (size_t)(ending - name - 1));
    }
    return NULL;
}

void tr_mysql_ddl_read(const char *sql, tr_arena *arena, tr_ddl_steps *steps)
{
    tr_mysql_tokens tokens = {.rest = sql, .arena = arena};
    tr_mysql_next(&tokens);
    /* Some writers put a USE before the statement, and MariaDB has SET STATEMENT ... FOR. */
    while (tr_mysql_take(&tokens, "USE SET")) {
        const char *end = tr_mysql_at(&tokens, "STATEMENT") ? "FOR" : ";";
        while (tokens.kind != TR_MYSQL_END && !tr_mysql_take(&tokens, end))
            tr_mysql_next(&tokens);
    }
    read_statement(&tokens, steps);
}

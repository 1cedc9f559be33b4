#include "connectors/postgres/sink/window.h"

#include "connectors/common/sql_sink/database.h"
#include "core/types/text.h"

static bool is_text(const tr_column *column, const tr_value *cell)
{
    return cell->state == TR_TEXT || (cell->state == TR_SET && column->type->kind == TR_STRING);
}

static tr_value *copy_row(tr_pg_window *window, const tr_table *table, const tr_value *row)
{
    if (!row)
        return NULL;
    size_t size = table->column_count * sizeof *row;
    for (uint32_t i = 0; i < table->column_count; i++)
        size += is_text(&table->columns[i], &row[i]) ? row[i].length : 0;
    tr_value *copy = tr_arena_take(&window->arena, size);
    char *next = (char *)(copy + table->column_count);
    for (uint32_t i = 0; i < table->column_count; i++) {
        const tr_value *cell = &row[i];
        if (is_text(&table->columns[i], cell)) {
            copy[i] = (tr_value){.bytes = next, .length = cell->length, .state = TR_TEXT};
            if (cell->length)
                next = mempcpy(next, cell->bytes, cell->length);
        } else if (cell->state == TR_SET) {
            tr_buffer *text = &window->scratch;
            text->length = 0;
            tr_text_print(text, table->columns[i].type, cell);
            copy[i] = (tr_value){.bytes = tr_arena_copy(&window->arena, text->data, text->length),
                                 .length = (uint32_t)text->length,
                                 .state = TR_TEXT};
        } else {
            copy[i] = (tr_value){.state = cell->state};
        }
    }
    return copy;
}

static const char *copy_name(tr_pg_window *window, const char *name, const char *last)
{
    return tr_same(name, last) ? last : tr_arena_string(&window->arena, name);
}

/* Only a dead letter needs it. */
static const tr_provenance *copy_origin(tr_pg_window *window, const tr_provenance *origin)
{
    static const tr_provenance none;
    if (!origin)
        return NULL;
    const tr_provenance *last = window->provenance ? window->provenance : &none;
    tr_provenance copy = *origin;
    copy.connector = copy_name(window, origin->connector, last->connector);
    copy.partition = copy_name(window, origin->partition, last->partition);
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): padding that differs only costs a copy */
    if (memcmp(&copy, last, sizeof copy) == 0)
        return last;
    return window->provenance = memcpy(tr_arena_take(&window->arena, sizeof copy), &copy, sizeof copy);
}

static void respell(const tr_pg_target *target, tr_value *copy)
{
    for (uint32_t i = 0; copy && i < target->table->column_count; i++) {
        char *text = (char *)copy[i].bytes;
        if (target->fits[i].amounts && copy[i].state == TR_TEXT)
            copy[i].length = tr_pg_strip_money(text, copy[i].length);
        if (target->fits[i].vector && copy[i].state == TR_TEXT && copy[i].length > 1 && text[0] == '{') {
            text[0] = '[';
            text[copy[i].length - 1] = ']';
        }
    }
}

void tr_pg_window_add(tr_pg_window *window, tr_pg_target *target, const tr_change *change)
{
    tr_change copy = *change;
    bool has_old = change->op == TR_UPDATE || change->op == TR_DELETE;
    copy.before = has_old ? copy_row(window, change->table, change->before) : NULL;
    copy.after = change->op != TR_DELETE ? copy_row(window, change->table, change->after) : NULL;
    copy.provenance = copy_origin(window, change->provenance);
    if (target->respells) {
        respell(target, copy.before);
        respell(target, copy.after);
    }
    if (copy.before && copy.after)
        tr_complete_update(change->table, copy.before, copy.after);
    TR_PUSH(window->changes, (tr_pg_change){copy, target});
}

void tr_pg_window_reset(tr_pg_window *window)
{
    window->changes.count = 0;
    window->provenance = NULL;
    tr_arena_reset(&window->arena);
    if (window->scratch.capacity > TR_BATCH_BYTES)
        tr_buffer_free(&window->scratch);
}

void tr_pg_window_free(tr_pg_window *window)
{
    free(window->changes.items);
    tr_arena_free(&window->arena);
    tr_buffer_free(&window->scratch);
    *window = (tr_pg_window){0};
}

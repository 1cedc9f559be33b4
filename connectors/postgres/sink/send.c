#include "connectors/postgres/sink/send.h"

#include "connectors/postgres/sink/encode.h"
#include "connectors/postgres/sink/statements.h"

enum {
    /* With less of both, the round trips of a COPY cost more than it saves. */
    COPY_FROM_ROWS = 256,
    COPY_FROM_BYTES = 256 << 10,
    STATEMENT_ROWS = 2048, /* the server starts on one statement while the next is being encoded */
    PIECE_BYTES = 1 << 16,
};

static tr_pg_statement *statement_for(tr_pg_wire *wire, const tr_pg_form *form, tr_buffer *scratch)
{
    scratch->length = 0;
    tr_buffer_add_int(scratch, (int64_t)form->target->serial);
    tr_buffer_add_char(scratch, (char)((form->binary ? 'A' : 'a') + form->verb));
    tr_buffer_add_string(scratch, form->shape ? form->shape : "");
    tr_pg_statement *statement = tr_pg_wire_find(wire, tr_buffer_string(scratch));
    if (statement)
        return statement;
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg_add_statement(&sql, form);
    return tr_pg_wire_declare(wire, scratch->data, tr_buffer_string(&sql));
}

/* Returns false if a value has no binary form. */
static bool add_arrays(tr_pg_wire *wire, const tr_pg_form *form, tr_pg_side side, const tr_pg_row *rows, uint32_t first,
                       uint32_t count)
{
    const tr_pg_target *target = form->target;
    for (uint32_t column = 0; column < target->table->column_count; column++) {
        if (!tr_pg_form_takes(form, side, column))
            continue;
        tr_pg_encoder *encode = form->binary ? target->encoders[column] : NULL;
        tr_pg_wire_begin_array(wire, encode ? target->columns[column]->base_oid : TR_PG_TEXT_OID, count);
        for (uint32_t row = first, left = count; left; row = rows[row].next, left--) {
            const tr_value *cell = &(side == TR_PG_NEW ? rows[row].after : rows[row].before)[column];
            if (!encode)
                tr_pg_wire_add_element(wire, cell->state == TR_TEXT ? cell->bytes : NULL, cell->length);
            else if (!tr_pg_add_binary_cell(&wire->parameters, encode, target->table->columns[column].type, cell))
                return false;
        }
        tr_pg_wire_end_array(wire);
    }
    return true;
}

static int send_statement(tr_pg_wire *wire, const tr_pg_plan *plan, const tr_pg_step *step, tr_pg_verb verb,
                          tr_buffer *scratch, tr_error *error)
{
    /* Rows with no key are grouped by their text. */
    tr_pg_form form = {step->target, verb, step->shape, .binary = step->target->table->key.count > 0};
    const tr_pg_row *rows = plan->rows.items;
    for (uint32_t row = step->first, left = step->count; left;) {
        /* Rows that may refer to each other must be checked at the end of one statement. */
        uint32_t count = step->ordered ? left : TR_MIN(left, (uint32_t)STATEMENT_ROWS);
        if (!add_arrays(wire, &form, TR_PG_NEW, rows, row, count) ||
            !add_arrays(wire, &form, TR_PG_OLD, rows, row, count)) {
            tr_pg_wire_drop_arrays(wire);
            form.binary = false;
            continue;
        }
        TR_TRY(tr_pg_wire_execute(wire, statement_for(wire, &form, scratch), error));
        for (left -= count; left && count; count--)
            row = rows[row].next;
    }
    return 0;
}

static int send_piece(tr_pg_wire *wire, tr_buffer *data, tr_error *error)
{
    size_t length = data->length;
    data->length = 0;
    return tr_pg_copy_write(&wire->pg, data->data, length, error);
}

/* A large value is sent piece by piece, and so never copied whole. */
static int add_text_cell(tr_pg_wire *wire, tr_buffer *data, const tr_value *cell, tr_error *error)
{
    if (cell->state != TR_TEXT)
        tr_buffer_add(data, "\\N", 2);
    for (size_t done = 0; done < cell->length; done += PIECE_BYTES) {
        tr_pg_add_escaped(data, cell->bytes + done, TR_MIN(cell->length - done, (size_t)PIECE_BYTES));
        if (data->length >= PIECE_BYTES)
            TR_TRY(send_piece(wire, data, error));
    }
    return 0;
}

/* Returns as tr_pg_wire_begin_copy does, and leaves `data` empty. */
static int begin_copy(tr_pg_wire *wire, const tr_pg_target *target, const char *format, tr_buffer *data,
                      tr_error *error)
{
    data->length = 0;
    tr_pg_add_copy(data, &(tr_pg_form){target, TR_PG_INSERT});
    tr_buffer_printf(data, " (FORMAT %s)", format);
    int started = tr_pg_wire_begin_copy(wire, tr_buffer_string(data), error);
    data->length = 0;
    return started;
}

static int copy_text(tr_pg_wire *wire, const tr_pg_target *target, const tr_pg_row *rows, uint32_t row, tr_buffer *data,
                     tr_error *error)
{
    int started = begin_copy(wire, target, "text", data, error);
    if (started <= 0)
        return started;
    for (; row; row = rows[row].next) {
        bool first = true;
        for (uint32_t column = 0; column < target->table->column_count; column++) {
            if (target->columns[column]->generated)
                continue;
            if (!first)
                tr_buffer_add_char(data, '\t');
            first = false;
            TR_TRY(add_text_cell(wire, data, &rows[row].after[column], error));
        }
        tr_buffer_add_char(data, '\n');
    }
    TR_TRY(send_piece(wire, data, error));
    return tr_pg_wire_end_copy(wire, error);
}

/* Stops at a row that must go as text, and leaves its number, or 0, in *row. */
static int copy_binary(tr_pg_wire *wire, const tr_pg_target *target, const tr_pg_row *rows, uint32_t *row,
                       tr_buffer *data, tr_error *error)
{
    /* The data does not say its types: had someone made a bigint column a double, the server would take the bits. */
    wire->tag = TR_PG_FOR_TYPES;
    TR_TRY(tr_pg_wire_execute(wire, statement_for(wire, &(tr_pg_form){target, TR_PG_CHECK_TYPES}, data), error));
    wire->tag = TR_PG_FOR_ROWS;
    int started = begin_copy(wire, target, "binary", data, error);
    if (started <= 0)
        return started;
    tr_pg_add_binary_header(data);
    for (; *row && tr_pg_add_binary_row(data, target->table, target->encoders, rows[*row].after);
         *row = rows[*row].next)
        if (data->length >= PIECE_BYTES)
            TR_TRY(send_piece(wire, data, error));
    tr_pg_add_binary_trailer(data);
    TR_TRY(send_piece(wire, data, error));
    return tr_pg_wire_end_copy(wire, error);
}

static int send_copy(tr_pg_wire *wire, const tr_pg_plan *plan, const tr_pg_step *step, tr_buffer *data, tr_error *error)
{
    uint32_t row = step->first;
    if (step->target->copies_binary)
        TR_TRY(copy_binary(wire, step->target, plan->rows.items, &row, data, error));
    return row ? copy_text(wire, step->target, plan->rows.items, row, data, error) : 0;
}

static bool is_worth_copying(const tr_pg_plan *plan, const tr_pg_step *step)
{
    if (step->count >= COPY_FROM_ROWS)
        return true;
    size_t bytes = 0;
    for (uint32_t row = step->first; row; row = plan->rows.items[row].next)
        for (uint32_t column = 0; column < step->target->table->column_count; column++)
            bytes += plan->rows.items[row].after[column].length;
    return bytes >= COPY_FROM_BYTES;
}

static bool needs_no_look(const tr_pg_step *step)
{
    return tr_finds_by_values(step->target->table) || tr_pg_is_loading(step->target);
}

bool tr_pg_step_is_hopeful(const tr_pg_step *step)
{
    return step->action == TR_PG_ADD && !needs_no_look(step) && step->target->key_unique && !step->target->collides &&
           !step->shape;
}

static int send_step(tr_pg_wire *wire, const tr_pg_plan *plan, const tr_pg_step *step, tr_buffer *scratch,
                     tr_error *error)
{
    const tr_pg_target *target = step->target;
    if (step->action == TR_PG_REMOVE)
        return send_statement(wire, plan, step, TR_PG_DELETE, scratch, error);
    if (step->action == TR_PG_ADD && (needs_no_look(step) || tr_pg_step_is_hopeful(step))) {
        if (!wire->avoids_copy && target->relation.is_table && !step->shape && is_worth_copying(plan, step))
            return send_copy(wire, plan, step, scratch, error);
        return send_statement(wire, plan, step, TR_PG_INSERT, scratch, error);
    }
    bool by_old_row = step->action == TR_PG_MOVE || step->action == TR_PG_REPLACE;
    if (step->action == TR_PG_MOVE)
        TR_TRY(send_statement(wire, plan, step, TR_PG_DISPLACE, scratch, error));
    if (target->has_identity)
        TR_TRY(send_statement(wire, plan, step, by_old_row ? TR_PG_RENUMBER_OLD : TR_PG_RENUMBER, scratch, error));
    tr_pg_verb verb = step->action == TR_PG_MOVE ? TR_PG_REKEY : by_old_row ? TR_PG_REWRITE : TR_PG_UPSERT;
    return send_statement(wire, plan, step, verb, scratch, error);
}

/* Counts the cells of a column that must be tested, and adds them to `wire` if that is set. They are those of the new
 * rows and, if rows are found by the column, of the old. */
static size_t add_doubtful(tr_pg_wire *wire, const tr_pg_plan *plan, const tr_pg_step *step, uint32_t column)
{
    const tr_table *table = step->target->table;
    bool finds = !table->key.count || tr_column_set_has(table->key, column);
    size_t count = 0;
    for (uint32_t number = step->first; number; number = plan->rows.items[number].next) {
        const tr_value *rows[] = {plan->rows.items[number].after, finds ? plan->rows.items[number].before : NULL};
        for (size_t i = 0; i < TR_COUNT(rows); i++) {
            if (!rows[i] || !tr_pg_needs_test(&step->target->fits[column], &rows[i][column]))
                continue;
            count++;
            if (wire)
                tr_pg_wire_add_element(wire, rows[i][column].bytes, rows[i][column].length);
        }
    }
    return count;
}

/* Makes the server refuse the step, by a division by zero, if it would alter a value in silence. */
static int send_tests(tr_pg_wire *wire, const tr_pg_plan *plan, const tr_pg_step *step, tr_error *error)
{
    for (uint32_t column = 0; column < step->target->table->column_count; column++) {
        const tr_pg_fit *fit = &step->target->fits[column];
        size_t count = fit->tested != TR_PG_TEST_NONE ? add_doubtful(NULL, plan, step, column) : 0;
        if (!count)
            continue;
        tr_pg_wire_begin_array(wire, TR_PG_TEXT_OID, count);
        add_doubtful(wire, plan, step, column);
        tr_pg_wire_end_array(wire);
        TR_AUTO(char) *sql =
            tr_format("SELECT 1 / bool_and(%s)::integer AS fit FROM unnest($1::text[]) x", fit->condition);
        TR_TRY(tr_pg_wire_send(wire, sql, error));
    }
    return 0;
}

/* A whole new row needs nothing of a kept one, since the stage's row counts in its place. */
static int supersede_kept_rows(tr_pg_wire *wire, const tr_pg_plan *plan, const tr_pg_step *step, tr_error *error)
{
    const tr_pg_overlay *overlay = step->target->overlay;
    tr_column_set key = step->target->table->key;
    if (!overlay->last_key || step->action == TR_PG_ADD || (step->action == TR_PG_PUT && !step->shape))
        return 0;
    for (uint32_t i = 0; i < key.count; i++) {
        tr_pg_wire_begin_array(wire, TR_PG_TEXT_OID, step->count);
        for (uint32_t number = step->first; number; number = plan->rows.items[number].next) {
            const tr_pg_row *row = &plan->rows.items[number];
            const tr_value *cell = &(row->before ? row->before : row->after)[key.items[i]];
            tr_pg_wire_add_element(wire, cell->state == TR_TEXT ? cell->bytes : NULL, cell->length);
        }
        tr_pg_wire_end_array(wire);
    }
    tr_pg_wire_begin_array(wire, TR_PG_TEXT_OID, key.count);
    for (uint32_t i = 0; i < key.count; i++)
        tr_pg_wire_add_element(wire, overlay->last_key[i], (uint32_t)strlen(overlay->last_key[i]));
    tr_pg_wire_end_array(wire);
    return tr_pg_wire_send(wire, overlay->supersede_sql, error);
}

int tr_pg_send_plan(tr_pg_wire *wire, const tr_pg_plan *plan, tr_error *error)
{
    TR_AUTO(tr_buffer) scratch = {0};
    bool unmuted = false;
    for (size_t i = 0; i < plan->steps.count && !wire->refusal; i++) {
        const tr_pg_step *step = &plan->steps.items[i];
        if (wire->set_replica_role && unmuted == step->target->relation.is_table) {
            unmuted = !unmuted;
            TR_TRY(tr_pg_wire_send(wire, unmuted ? TR_PG_UNMUTE_SQL : TR_PG_MUTE_SQL, error));
        }
        if (step->target->tests_values)
            TR_TRY(send_tests(wire, plan, step, error));
        if (step->target->overlay)
            TR_TRY(supersede_kept_rows(wire, plan, step, error));
        TR_TRY(send_step(wire, plan, step, &scratch, error));
    }
    return unmuted ? tr_pg_wire_send(wire, TR_PG_MUTE_SQL, error) : 0;
}

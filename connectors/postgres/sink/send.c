#include "connectors/postgres/sink/send.h"

#include "connectors/postgres/sink/statements.h"

enum {
    COPY_FROM_ROWS = 256,  /* with fewer, the round trips of a COPY cost more than it saves */
    STATEMENT_ROWS = 2048, /* the server starts on one statement while the next is being encoded */
    PIECE_BYTES = 1 << 16,
};

static tr_pg_statement *statement_for(tr_pg_wire *wire, const tr_pg_form *form, tr_buffer *scratch)
{
    scratch->length = 0;
    tr_buffer_add_int(scratch, (int64_t)form->target->serial);
    tr_buffer_add_char(scratch, (char)('a' + form->verb));
    tr_buffer_add_string(scratch, form->shape ? form->shape : "");
    tr_pg_statement *statement = tr_pg_wire_find(wire, tr_buffer_string(scratch));
    if (statement)
        return statement;
    TR_AUTO(tr_buffer) sql = {0};
    tr_pg_add_statement(&sql, form);
    return tr_pg_wire_declare(wire, scratch->data, tr_buffer_string(&sql));
}

static void add_arrays(tr_pg_wire *wire, const tr_pg_form *form, tr_pg_side side, const tr_pg_row *rows, uint32_t first,
                       uint32_t count)
{
    for (uint32_t column = 0; column < form->target->table->column_count; column++) {
        if (!tr_pg_form_takes(form, side, column))
            continue;
        tr_pg_wire_begin_array(wire, count);
        for (uint32_t row = first, left = count; left; row = rows[row].next, left--) {
            const tr_value *cell = &(side == TR_PG_NEW ? rows[row].after : rows[row].before)[column];
            tr_pg_wire_add_element(wire, cell->state == TR_TEXT ? cell->bytes : NULL, cell->length);
        }
        tr_pg_wire_end_array(wire);
    }
}

static int send_statement(tr_pg_wire *wire, const tr_pg_plan *plan, const tr_pg_step *step, tr_pg_verb verb,
                          tr_buffer *scratch, tr_error *error)
{
    const tr_pg_form form = {step->target, verb, step->shape};
    tr_pg_statement *statement = statement_for(wire, &form, scratch);
    for (uint32_t row = step->first, left = step->count; left;) {
        /* Rows that may refer to each other must be checked at the end of one statement. */
        uint32_t count = step->ordered ? left : TR_MIN(left, (uint32_t)STATEMENT_ROWS);
        add_arrays(wire, &form, TR_PG_NEW, plan->rows.items, row, count);
        add_arrays(wire, &form, TR_PG_OLD, plan->rows.items, row, count);
        TR_TRY(tr_pg_wire_execute(wire, statement, error));
        for (left -= count; left && count; count--)
            row = plan->rows.items[row].next;
    }
    return 0;
}

/* Whether any of eight bytes is a backslash or below 14, as are tab, line feed and carriage return. */
static bool may_need_escape(uint64_t bytes)
{
    const uint64_t ones = UINT64_MAX / 255;
    uint64_t backslashes = bytes ^ (ones * '\\');
    return (((bytes - ones * 14) & ~bytes) | ((backslashes - ones) & ~backslashes)) & (ones * 128);
}

/* Needs room for twice `length` bytes. Returns the end. */
static char *escape(char *out, const char *text, size_t length)
{
    static const char letters[256] = {['\t'] = 't', ['\n'] = 'n', ['\r'] = 'r', ['\\'] = '\\'};
    for (const char *end = text + length; text < end;) {
        uint64_t bytes;
        size_t span = TR_MIN((size_t)(end - text), sizeof bytes);
        if (span == sizeof bytes && (memcpy(&bytes, text, sizeof bytes), !may_need_escape(bytes))) {
            out = mempcpy(out, &bytes, sizeof bytes);
            text += sizeof bytes;
            continue;
        }
        for (; span; span--, text++) {
            char letter = letters[(unsigned char)*text];
            if (TR_UNLIKELY(letter))
                *out++ = '\\';
            *out++ = letter ? letter : *text;
        }
    }
    return out;
}

static int send_piece(tr_pg_wire *wire, tr_buffer *data, tr_error *error)
{
    size_t length = data->length;
    data->length = 0;
    return tr_pg_copy_write(&wire->pg, data->data, length, error);
}

/* A large value is sent piece by piece, and so never copied whole. */
static int add_copy_cell(tr_pg_wire *wire, tr_buffer *data, const tr_value *cell, tr_error *error)
{
    if (cell->state != TR_TEXT)
        tr_buffer_add(data, "\\N", 2);
    for (size_t done = 0; done < cell->length; done += PIECE_BYTES) {
        size_t length = TR_MIN(cell->length - done, (size_t)PIECE_BYTES);
        data->length = (size_t)(escape(tr_buffer_reserve(data, 2 * length), cell->bytes + done, length) - data->data);
        if (data->length >= PIECE_BYTES)
            TR_TRY(send_piece(wire, data, error));
    }
    return 0;
}

static int send_copy(tr_pg_wire *wire, const tr_pg_plan *plan, const tr_pg_step *step, tr_buffer *data, tr_error *error)
{
    const tr_pg_target *target = step->target;
    data->length = 0;
    tr_pg_add_copy(data, &(tr_pg_form){target, TR_PG_INSERT});
    int started = tr_pg_wire_begin_copy(wire, tr_buffer_string(data), error);
    if (started <= 0)
        return started;
    data->length = 0;
    for (uint32_t row = step->first; row; row = plan->rows.items[row].next) {
        const tr_value *cells = plan->rows.items[row].after;
        bool first = true;
        for (uint32_t column = 0; column < target->table->column_count; column++) {
            if (target->columns[column]->generated)
                continue;
            if (!first)
                tr_buffer_add_char(data, '\t');
            first = false;
            TR_TRY(add_copy_cell(wire, data, &cells[column], error));
        }
        tr_buffer_add_char(data, '\n');
    }
    TR_TRY(send_piece(wire, data, error));
    return tr_pg_wire_end_copy(wire, error);
}

static bool needs_no_look(const tr_pg_step *step)
{
    return tr_pg_finds_by_values(step->target->table) || tr_pg_is_loading(step->target);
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
        if (step->count >= COPY_FROM_ROWS && target->relation.is_table && !step->shape)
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

int tr_pg_send_plan(tr_pg_wire *wire, const tr_pg_plan *plan, tr_error *error)
{
    TR_AUTO(tr_buffer) scratch = {0};
    for (size_t i = 0; i < plan->steps.count && !wire->refusal; i++)
        TR_TRY(send_step(wire, plan, &plan->steps.items[i], &scratch, error));
    return 0;
}

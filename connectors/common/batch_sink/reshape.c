/* Schema changes. A step is made when the journal is delivered, so whatever could refuse it is judged beforehand. */
#include "connectors/common/batch_sink/tables.h"
#include "core/types/text.h"

static tr_value fill_of(const tr_column *column)
{
    return column->fill ? (tr_value){.bytes = column->fill, .length = (uint32_t)strlen(column->fill), .state = TR_TEXT}
                        : (tr_value){.state = TR_NULL};
}

static bool is_timestamp(tr_kind kind)
{
    return kind == TR_TIMESTAMP || kind == TR_TIMESTAMP_LTZ;
}

static bool holds_every_value(const tr_type *to, const tr_type *from, tr_arena *arena)
{
    if (to->kind == TR_ARRAY && from->kind == TR_ARRAY)
        return holds_every_value(to->fields[0].type, from->fields[0].type, arena);
    if (to->kind == TR_STRING || (is_timestamp(to->kind) && is_timestamp(from->kind)) ||
        (to->kind == from->kind && to->kind != TR_DECIMAL && !tr_kind_is_nested(to->kind)))
        return true;
    const tr_type *common = tr_type_common_exact(arena, to, from);
    return common && tr_type_equal(common, to);
}

int tr_judge_step(tr_table_sink *self, const tr_alteration *step, const tr_layout *after, tr_error *error)
{
    TR_AUTO(tr_arena) arena = {0};
    TR_AUTO(tr_buffer) body = {0};
    const tr_column *column = &after->table->columns[step->kind == TR_DROP_COLUMN ? 0 : step->column];
    if (step->kind == TR_RETYPE_COLUMN && !step->copy_follows) {
        const tr_type *earlier = step->before->columns[step->column].type;
        if (!holds_every_value(column->type, earlier, &arena))
            return tr_fail(error, TR_DATA, "column %s is %s, and not all such values are of type %s", column->name,
                           tr_type_name(&arena, earlier), tr_type_name(&arena, column->type));
    }
    if (step->kind != TR_ADD_COLUMN || !column->fill)
        return 0;
    tr_value *cells = TR_NEW(&arena, tr_value, after->table->column_count);
    for (uint32_t i = 0; i < after->table->column_count; i++)
        cells[i] = i == step->column ? fill_of(column) : (tr_value){.state = TR_ABSENT};
    if (self->engine->encode(after, &(tr_keyed_row){tr_bytes_of("0"), 0, cells}, &body, &arena, error) < 0)
        return tr_wrap(error, "the value of the new column in the rows that are there");
    return 0;
}

typedef struct {
    tr_table_sink *sink;
    tr_lane *lane;
    tr_reshape step;
    int64_t numbered; /* rows so far, in a table that loses its key; any version is higher */
    tr_buffer text;
    tr_arena scratch;
} rewriter;

static void end_rewriter(rewriter *self)
{
    json_decref(self->step.definition);
    tr_buffer_free(&self->text);
    tr_arena_free(&self->scratch);
}
TR_DEFINE_AUTO_VALUE(rewriter, end_rewriter)

/* The index that a column of `after` has in `before`, or -1. */
static int earlier_index(const tr_reshape *step, uint32_t column)
{
    if (step->after->numbered && column + 1 == step->after->table->column_count)
        return step->before->numbered ? (int)step->before->table->column_count - 1 : -1;
    if (step->kind == TR_ADD_COLUMN && column == step->column)
        return -1;
    return (int)column + (step->kind == TR_DROP_COLUMN && column >= step->column);
}

static bool prints_alike(const tr_type *a, const tr_type *b)
{
    return (tr_kind_is_integer(a->kind) && tr_kind_is_integer(b->kind)) ||
           (tr_kind_is_nested(a->kind) ? tr_type_equal(a, b) : a->kind == b->kind && a->scale == b->scale);
}

static bool changes_keys(const tr_reshape *step)
{
    const tr_table *before = step->before->table, *after = step->after->table;
    bool same = before->key.count == after->key.count;
    for (uint32_t i = 0; same && i < after->key.count; i++)
        same = earlier_index(step, after->key.items[i]) == (int)before->key.items[i] &&
               prints_alike(before->columns[before->key.items[i]].type, after->columns[after->key.items[i]].type);
    return !same;
}

static tr_value convert(rewriter *self, const tr_keyed_row *row, uint32_t column)
{
    const tr_column *to = &self->step.after->table->columns[column];
    int from = earlier_index(&self->step, column);
    if (from < 0)
        return self->step.kind == TR_ADD_COLUMN ? fill_of(to) : (tr_value){.i64 = ++self->numbered};
    const tr_type *type = self->step.before->table->columns[from].type;
    if (row->cells[from].state == TR_NULL || tr_type_equal(type, to->type))
        return row->cells[from];
    self->text.length = 0;
    tr_add_canonical(&self->text, type, &row->cells[from], &self->scratch);
    tr_value text = {.bytes = tr_arena_copy(&self->scratch, self->text.data, self->text.length),
                     .length = (uint32_t)self->text.length,
                     .state = TR_TEXT},
             value;
    tr_error ignored;
    return tr_text_decode(to->type, &text, &self->scratch, &value, &ignored) == 0 ? value : text;
}

static int rewrite_row(void *context, const tr_keyed_row *row, tr_error *error)
{
    rewriter *self = context;
    const tr_table *table = self->step.after->table;
    tr_arena_reset(&self->scratch);
    tr_value *cells = TR_NEW(&self->scratch, tr_value, table->column_count);
    for (uint32_t column = 0; column < table->column_count; column++)
        cells[column] = convert(self, row, column);
    tr_keyed_row rewritten = {row->key, row->version, cells};
    int64_t earlier = 0;
    if (self->step.rekeys) {
        rewritten.key = tr_key_of(&self->text, table, cells, &self->scratch);
        TR_TRY(tr_count(self->sink, rewritten.key, 1, &earlier, error));
    }
    if (earlier) {
        TR_AUTO(tr_buffer) name = {0};
        tr_change_describe(&name, &(tr_change){.table = table, .after = cells});
        return tr_fail(error, TR_DATA,
                       "two rows at the sink would share their new key (%s); remove one of them there, and start again",
                       tr_buffer_string(&name));
    }
    return tr_add_row(self->sink, self->lane, &rewritten, &self->scratch, error);
}

int tr_perform_step(tr_table_sink *sink, tr_lane *lane, const json_t *action, tr_error *error)
{
    TR_AUTO(rewriter) self = {sink,
                              lane,
                              {.before = tr_table_sink_layout(lane),
                               .kind = (tr_alteration_kind)tr_number_in(action, "kind"),
                               .column = (uint32_t)tr_number_in(action, "column"),
                               .copy_follows = tr_flag_in(action, "copy_follows")}};
    tr_reshape *step = &self.step;
    TR_TRY(tr_layout_of_record(sink, tr_string_in(action, "table"), &step->after, error));
    step->rekeys = changes_keys(step);
    step->outcome = sink->rehearsal ? TR_TABLE_REMADE : TR_ROWS_STAND;
    if (!sink->rehearsal && sink->engine->alter(sink, step, error) < 0)
        return tr_wrap(error, "changing %s at the sink", step->before->name);
    TR_TRY(tr_set_delivered(sink, lane, step->after, error));
    if (step->outcome == TR_TABLE_REMADE)
        TR_TRY(tr_batch_sink_act(&sink->batch, lane,
                                 json_pack("{ss sO*}", "do", "remake", "definition", step->definition), error));
    if (step->outcome == TR_ROWS_STAND || step->copy_follows)
        return 0;
    TR_TRY(tr_read_rows(sink, step->before, NULL, 0, rewrite_row, &self, error));
    return tr_forget_counts(sink, error);
}

/* Values that compare as a native type does: an enum's rank, citext in lower case, a collation's weights, the amount of
 * money. */
#include "core/base/map.h"
#include "transform/builtins/common.h"
#include "transform/sql/bind/forms.h"

enum { MONEY_DIGITS = 19 };

static const tr_native_text *native_of(const tr_invocation *call)
{
    return (const tr_native_text *)call->site->variant;
}

static int label_to_rank(tr_invocation *call, const tr_value *label, tr_value *rank)
{
    const char *const *found = tr_map_find(call->site->prepared, label->bytes, label->length);
    if (!found)
        return tr_fail(call->error, TR_DATA, "%s has a label that %s no longer has; run tailrace resnapshot",
                       native_of(call)->column, native_of(call)->type);
    return tr_return_integer(rank, found - native_of(call)->labels.items);
}

static int rank_to_label(tr_invocation *call, const tr_value *rank, tr_value *label)
{
    tr_strings labels = native_of(call)->labels;
    if ((uint64_t)rank->i64 >= labels.count)
        return tr_fail(call->error, TR_DATA, "%s has lost a label; run tailrace resnapshot", native_of(call)->type);
    *label = tr_bytes_value(labels.items[rank->i64], strlen(labels.items[rank->i64]));
    return 0;
}

static void release_map(void *map)
{
    tr_map_free(map);
}

const tr_expression *tr_make_rank(tr_binder *binder, const tr_ast *ast, const tr_native_text *native,
                                  const tr_expression *operand)
{
    if (!operand)
        return NULL;
    tr_site *site = tr_site_new(binder->program, tr_type_of(TR_INT), &operand, 1);
    site->variant = (intptr_t)native;
    site->prepared = TR_NEW(site->arena, tr_map, 1);
    site->release = release_map;
    for (size_t i = 0; i < native->labels.count; i++)
        tr_map_put(site->prepared, native->labels.items[i], (void *)&native->labels.items[i]);
    return tr_expression_call(binder->program, ast, site, (tr_kernel){label_to_rank, TR_KERNEL_TOTAL}, &operand);
}

static int fold(tr_invocation *call, const tr_value *text, tr_value *folded)
{
    if (native_of(call)->folding != TR_FOLDS_ASCII) {
        *folded = tr_change_case(call, text, native_of(call)->folding == TR_FOLDS_WORDS ? TR_FULL_RULES : 0);
        return 0;
    }
    char *bytes = tr_arena_copy(call->arena, text->bytes, text->length);
    for (uint32_t i = 0; i < text->length; i++)
        bytes[i] = (char)(bytes[i] >= 'A' && bytes[i] <= 'Z' ? bytes[i] | 0x20 : bytes[i]);
    *folded = tr_bytes_value(bytes, text->length);
    return 0;
}

static const tr_expression *make_key(tr_binder *binder, const tr_ast *ast, tr_builtin_eval *row,
                                     const tr_native_text *native, const tr_type *type, const tr_expression *operand)
{
    return tr_make_unary(binder, ast, (tr_kernel){row, TR_KERNEL_TOTAL}, (intptr_t)native, type, operand);
}

const tr_expression *tr_make_folded(tr_binder *binder, const tr_ast *ast, const tr_native_text *native,
                                    const tr_expression *operand)
{
    return make_key(binder, ast, fold, native, tr_type_of(TR_STRING), operand);
}

static int weigh(tr_invocation *call, const tr_value *text, tr_value *weights)
{
    tr_collation *rules = native_of(call)->rules;
    call->quotes_nothing = true;
    TR_TRY(rules->weigh(rules, text, tr_scratch(call), call->error));
    return tr_return_scratch(call, weights);
}

/* The result's `native` says which collation the weights are of. */
const tr_expression *tr_make_weights(tr_binder *binder, const tr_ast *ast, const tr_native_text *native,
                                     const tr_expression *operand)
{
    return tr_expression_as_native(binder->program, make_key(binder, ast, weigh, native, tr_type_of(TR_BYTES), operand),
                                   native);
}

/* The weights, with a 1 after each 0 in them; two zeros; and the text itself. */
static int text_to_weighed_key(tr_invocation *call, const tr_value *text, tr_value *key)
{
    tr_value weights = {0};
    TR_TRY(weigh(call, text, &weights));
    tr_buffer *out = tr_scratch(call);
    for (uint32_t i = 0; i < weights.length; i++)
        tr_buffer_add(out, (const char[]){weights.bytes[i], 1}, weights.bytes[i] ? 1 : 2);
    tr_buffer_add(out, "\0", 2);
    tr_buffer_add(out, text->bytes, text->length);
    return tr_return_scratch(call, key);
}

static int weighed_key_to_text(tr_invocation *call TR_UNUSED, const tr_value *key, tr_value *text)
{
    const char *zeros = memmem(key->bytes, key->length, "\0", 2);
    return tr_return_slice(text, key, (size_t)(zeros + 2 - key->bytes), key->length);
}

/* A cell is -$1,234.56 whatever the currency: its digits count the currency's smallest unit. */
static int to_amount(tr_invocation *call, const tr_value *text, tr_value *amount)
{
    tr_buffer *number = tr_scratch(call);
    for (uint32_t i = 0; i < text->length; i++) {
        if (text->bytes[i] != '$' && text->bytes[i] != ',')
            tr_buffer_add_char(number, text->bytes[i]);
    }
    bool is_cell = native_of(call) && tr_has_any_of(text, "$");
    tr_decimal decimal;
    int scale = call->site->result->scale;
    if (tr_decimal_parse(tr_buffer_string(number), number->length, is_cell ? 2 : scale, &decimal) != TR_PARSED)
        return tr_fail(call->error, TR_DATA, "this is not an amount of money");
    decimal.scale = scale;
    *amount = tr_decimal_value(call->arena, decimal);
    return 0;
}

const tr_expression *tr_make_amount(tr_binder *binder, const tr_ast *ast, const tr_native_text *native,
                                    const tr_expression *operand)
{
    const tr_type *type = tr_type_sized(tr_binder_arena(binder), TR_DECIMAL, MONEY_DIGITS, native->money_scale);
    return make_key(binder, ast, to_amount, operand && operand->literal ? NULL : native, type, operand);
}

/* The lower case, a NUL, and the text itself. PostgreSQL's text has no NUL. */
static int text_to_sort_key(tr_invocation *call, const tr_value *text, tr_value *key)
{
    tr_value folded;
    fold(call, text, &folded);
    tr_buffer *out = tr_scratch(call);
    tr_buffer_add(out, folded.bytes, folded.length);
    tr_buffer_add_char(out, 0);
    tr_buffer_add(out, text->bytes, text->length);
    return tr_return_scratch(call, key);
}

static int sort_key_to_text(tr_invocation *call TR_UNUSED, const tr_value *key, tr_value *text)
{
    return tr_return_slice(text, key, strnlen(key->bytes, key->length) + 1, key->length);
}

const tr_expression *tr_make_sort_key(tr_binder *binder, const tr_ast *ast, const tr_native_text *native,
                                      const tr_expression *operand)
{
    if (native->rules)
        return make_key(binder, ast, text_to_weighed_key, native, tr_type_of(TR_BYTES), operand);
    return native->folding ? make_key(binder, ast, text_to_sort_key, native, tr_type_of(TR_STRING), operand)
                           : tr_make_rank(binder, ast, native, operand);
}

const tr_expression *tr_make_from_sort_key(tr_binder *binder, const tr_ast *ast, const tr_native_text *native,
                                           const tr_expression *operand)
{
    tr_builtin_eval *row = native->rules ? weighed_key_to_text : native->folding ? sort_key_to_text : rank_to_label;
    return make_key(binder, ast, row, native, tr_type_of(TR_STRING), operand);
}

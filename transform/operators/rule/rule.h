/* One entry of `transform:`, from its text to changed rows. It is planned and run as a view with no state. */
#pragma once

#include "core/cdc/host.h"
#include "core/config/write_mode.h"
#include "transform/eval/settings.h"

typedef enum { TR_NEW_COLUMNS_INCLUDE, TR_NEW_COLUMNS_IGNORE, TR_NEW_COLUMNS_STOP } tr_new_columns;

/* The keys that decide which tables and columns a rule gets. The pipeline acts on these. */
typedef struct {
    const char *source_table;
    bool optional;
    int new_columns; /* a tr_new_columns */
    bool soft_delete, has_filter;
    bool may_withhold; /* it can mask a column or leave one out */
    bool outbox;       /* its output is a message (core/cdc/outbox.h), and it takes only new rows */
    tr_keeping keeping;
} tr_rule_scope;

typedef struct tr_rule tr_rule;               /* parsed; immutable */
typedef struct tr_bound_rule tr_bound_rule;   /* typed and compiled for one version of a table; immutable */
typedef struct tr_rule_runner tr_rule_runner; /* one thread's working state, with its functions opened */

extern const tr_option tr_rule_options[];

/* The rule lives in the arena, and borrows `entry` and `settings`. NULL if a problem is listed. */
const tr_rule *tr_rule_parse(const tr_node *entry, const tr_sql_settings *settings, tr_arena *arena,
                             tr_diagnostics *diagnostics);
const tr_rule_scope *tr_rule_scope_of(const tr_rule *rule);
/* Stored, to tell when a rule was edited: a hash of what decides its rows, and not of spacing or descriptions. */
uint64_t tr_rule_fingerprint(const tr_rule *rule);
/* Stored: a hash of the code and options of the user functions that it calls, and of the secrets that it reads; 0 if
 * there are none. `salt` is random, and kept with the result. Secrets are read now, as they are by tr_rule_bind. */
uint64_t tr_rule_code_hash(const tr_rule *rule, uint64_t salt);
/* Whether the projection has a `*`, or is left out. */
bool tr_rule_has_star(const tr_rule *rule);

/* What the pipeline needs to know of a bound rule. */
typedef struct {
    /* The input's name, with the rule's columns, keys and options. A bare or renamed column keeps all that describes
     * it. `origin` holds the columns that are nothing but a pseudo-column naming the table. */
    const tr_table *output;
    const int32_t *copied_from; /* for each output column: the input column that it is, untouched, or -1 */
    const tr_value
        *origin_row;    /* a row of `output` with the values of the `origin` columns, and the rest absent, or NULL */
    const bool *whole;  /* as in tr_declaration: the input columns that must not be absent; NULL if none */
    const bool *tested; /* likewise: those that the filter reads */
    const bool *varies; /* for each output column: whether the same source row may give another value */
    bool rows_vary;     /* which rows there are does not follow from the source's present rows */
    bool key_is_unique; /* the output has no key, or one that no two live rows can share */
    /* A row of `output` with '-D' in each bare __data_event_type__, and the rest absent; NULL if there is none. */
    const tr_value *deleted_row;
    const bool *named;    /* for each input column: whether the projection names it, if only after EXCEPT */
    bool filters_blindly; /* its filter reads a column that old rows may lack */
    uint64_t key_recipe;  /* a hash of the expressions in the output's key; 0 if that has only plain columns */
} tr_rule_facts;

/*
 * `*` leaves out the input columns for which `hidden`, if given, is true. Lists every problem and warning, each at its
 * place inside the expression, and returns NULL if there was a problem. Borrows `input`.
 */
tr_bound_rule *tr_rule_bind(const tr_rule *rule, const tr_table *input, const bool *hidden,
                            tr_diagnostics *diagnostics);
const tr_rule_facts *tr_bound_rule_facts(const tr_bound_rule *bound);
/* The statement that has the source send whole old rows of the rule's table. */
const char *tr_bound_rule_full_identity(const tr_bound_rule *bound);
void tr_bound_rule_free(tr_bound_rule *bound);

/* A row that cannot be computed goes to host->reject, with the table, key, expression and cause in the error. */
int tr_rule_open(const tr_bound_rule *bound, const tr_host *host, tr_rule_runner **runner, tr_error *error);
/*
 * Transforms the row changes input[i] for each i in `selection`, all of the bound table, into output[i]. A change that
 * the rule drops gets a NULL table. An update that crosses the filter becomes an insert or a delete. An expression
 * over an absent cell is absent. New cells go in `arena`; the input's are shared, and never modified.
 */
int tr_rule_apply(tr_rule_runner *runner, const tr_change *input, const uint32_t *selection, size_t count,
                  tr_change *output, tr_arena *arena, tr_error *error);
void tr_rule_close(tr_rule_runner *runner);

enum { TR_RULE_REJECTED = UINT8_MAX };

/* Whether an output of tr_rule_apply is that of a change which went to host->reject. */
static inline bool tr_rule_has_rejected(const tr_change *output)
{
    return !output->table && output->flags == TR_RULE_REJECTED;
}

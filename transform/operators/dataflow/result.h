/*
 * The last operator, which gives the view's changes. It adds up the weights of equal rows, and pairs those that go with
 * those that come by the view's key, so that a batch sends about one change for each row that differs. While it is told
 * to hold, it keeps the sums in the store:
 *
 *     H KEY SIGN ROW   how often the row is to go, or to come
 */
#pragma once

#include "transform/operators/dataflow/operator.h"

typedef int tr_change_receiver(void *context, const tr_change *changes, size_t count, tr_error *error);

typedef struct {
    tr_operator base; /* its vertex is the last block's, whose number it shares */
    tr_change_receiver *receive;
    void *context;
    const tr_change *latest; /* lends its provenance; may be NULL */
    bool holding, has_held;
    tr_index sums;
    tr_differ differ;
    tr_buffer packed;
} tr_result_operator;

extern const tr_operator_type tr_result_operator_type;

/* Sends what was held. */
int tr_result_release(tr_result_operator *result, tr_error *error);

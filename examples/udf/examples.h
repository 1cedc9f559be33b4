/* The callbacks that examples.c lists. Each kind of function has a file of its own. */
#pragma once

#include <tailrace/udf.h>

/* scalar.c */
int add_one(tr_call *call, const tr_value *args, tr_value *result);
int format(tr_call *call, const tr_value *args, tr_value *result);
int str_length(tr_call *call, const tr_value *args, tr_value *result);
int map_keys(tr_call *call, const tr_value *args, tr_value *result);

/* split.c */
int split(tr_call *call, const tr_value *args, tr_value *result);

/* weighted_avg.c */
typedef struct {
    int64_t total, weight;
} weighted_sum;

int weighted_avg_accumulate(tr_call *call, void *accumulator, const tr_value *args);
int weighted_avg_retract(tr_call *call, void *accumulator, const tr_value *args);
int weighted_avg_merge(tr_call *call, void *accumulator, const void *other);
int weighted_avg_value(tr_call *call, const void *accumulator, tr_value *result);

/* concat_agg.c */
int concat_agg_accumulate(tr_call *call, void *accumulator, const tr_value *args);
int concat_agg_retract(tr_call *call, void *accumulator, const tr_value *args);
int concat_agg_value(tr_call *call, const void *accumulator, tr_value *result);

/* top_n.c */
int top_n_infer(tr_call *call, const char **result_type);
int top_n_accumulate(tr_call *call, void *accumulator, const tr_value *args);
int top_n_retract(tr_call *call, void *accumulator, const tr_value *args);
int top_n_value(tr_call *call, const void *accumulator, tr_value *result);

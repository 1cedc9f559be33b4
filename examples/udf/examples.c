/* tailrace.examples.so: a function of each kind, built on the public header alone. */
#include "examples.h"

#include "bag.h"

#define TOP_N                                                                                                          \
    .name = "TopN", .kind = TR_TABLE_AGGREGATE, .flags = TR_PURE | TR_SEES_NULLS | TR_KEEPS_ENTRIES, .key = "rank",    \
    .infer = top_n_infer, .accumulate = top_n_accumulate, .retract = top_n_retract, .value = top_n_value,              \
    BAG_ACCUMULATOR

TR_PLUGIN(
    {
        .name = "AddOne",
        .signature = "(INT) -> INT",
        .doc = "The number plus one.",
        .flags = TR_PURE,
        .eval = add_one,
    },
    {
        .name = "AddOne",
        .signature = "(BIGINT) -> BIGINT",
        .flags = TR_PURE,
        .eval = add_one,
    },
    {
        .name = "Format",
        .signature = "(ANY value, STRING pattern) -> STRING",
        .doc = "The pattern, with the value in place of each %d and %s.",
        .flags = TR_PURE,
        .eval = format,
    },
    {
        .name = "StrLength",
        .signature = "(STRING) -> INT",
        .doc = "The number of characters.",
        .flags = TR_PURE,
        .eval = str_length,
    },
    {
        .name = "MapKeys",
        .signature = "(MAP<K, V>) -> ARRAY<K>",
        .doc = "A map's keys.",
        .flags = TR_PURE,
        .eval = map_keys,
    },
    {
        .name = "Split",
        .signature = "(STRING, STRING separator) -> ROW<pos INT, part STRING>",
        .doc = "A row for each part of a text, counted from 1.",
        .kind = TR_TABLE,
        .flags = TR_PURE,
        .key = "pos",
        .eval = split,
    },
    {
        .name = "WeightedAvg",
        .signature = "(BIGINT value, BIGINT weight) -> DOUBLE",
        .doc = "The weighted mean, or NULL where the weights sum to 0.",
        .kind = TR_AGGREGATE,
        .flags = TR_PURE,
        .accumulator_size = sizeof(weighted_sum),
        .accumulate = weighted_avg_accumulate,
        .retract = weighted_avg_retract,
        .merge = weighted_avg_merge,
        .value = weighted_avg_value,
    },
    {
        .name = "ConcatAgg",
        .signature = "(STRING) -> STRING",
        .doc = "The texts in byte order, joined by commas.",
        .kind = TR_AGGREGATE,
        .flags = TR_PURE | TR_KEEPS_ENTRIES,
        .accumulate = concat_agg_accumulate,
        .retract = concat_agg_retract,
        .value = concat_agg_value,
        BAG_ACCUMULATOR,
    },
    {
        TOP_N,
        .signature = "(BIGINT, INT n) -> ROW<rank INT, val BIGINT>",
        .doc = "The n largest values, ranked from 1.",
    },
    {
        TOP_N,
        .signature = "(BIGINT, INT n, T extra) -> ROW<rank INT, val BIGINT, extra T>",
        .doc = "The same, with a third argument carried along, which also settles ties: the largest first.",
    })

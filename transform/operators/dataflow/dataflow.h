/* A view's graph, running. One thread at a time. */
#pragma once

#include "transform/operators/dataflow/result.h"

typedef struct tr_dataflow tr_dataflow;

typedef struct {
    tr_store *store;
    int64_t generation; /* all keys start with it, packed */
    const tr_host *host;
    tr_change_receiver *receive; /* of the view's changes */
    void *context;
} tr_dataflow_setup;

/* Gives all the rows of a source table, as inserts. */
typedef int tr_table_reader(void *context, const tr_table *table, tr_change_receiver *receive, void *receiver,
                            tr_error *error);

/* Goes on from the state that the generation has. Borrows the graph. */
int tr_dataflow_open(const tr_graph *graph, const tr_dataflow_setup *setup, tr_dataflow **dataflow, tr_error *error);
/* Fills an empty generation from the tables' rows, and sends each of the view's as a TR_READ. */
int tr_dataflow_build(const tr_graph *graph, const tr_dataflow_setup *setup, tr_table_reader *read, void *reader,
                      tr_dataflow **dataflow, tr_error *error);

/* The view's changes get the provenance of this one, which is borrowed until the next call. It may be NULL. */
void tr_dataflow_follow(tr_dataflow *dataflow, const tr_change *latest);
/* Takes true changes of one of the graph's tables, with whole old rows (memory.h). */
int tr_dataflow_push(tr_dataflow *dataflow, const tr_table *table, const tr_change *changes, size_t count,
                     tr_error *error);
/* As tr_aggregator_flush and tr_aggregator_settle. */
int tr_dataflow_flush(tr_dataflow *dataflow, bool whole, tr_error *error);
int tr_dataflow_settle(tr_dataflow *dataflow, tr_error *error);
/* From now on the view's changes are added up in the store, and not sent, until it settles. */
void tr_dataflow_hold(tr_dataflow *dataflow);
void tr_dataflow_close(tr_dataflow *dataflow);

/*
 * The writer's side of a view that takes a graph.
 *
 * Each of its tables has a memory, which follows that table whatever becomes of the graph. The graph is built from the
 * memories, once all of them are whole and at one point of the stream, and its rows then go to the sink as a snapshot.
 * So only a table whose memory lacks something is copied, and an edit or a new route often needs no copy at all.
 *
 * A memory that is live passes over a copy that something else needs. Any other later copy of one table reaches a built
 * graph as the changes that it brings. Meanwhile the view's own changes are held back, so that a reader sees its old
 * rows or its new ones.
 */
#pragma once

#include "pipeline/views/internal.h"

int tr_graph_run_open(tr_views_run *run, tr_view_run *view, tr_error *error);
/* In the reader's thread: fails if the view does not fit this version of one of its tables. */
int tr_graph_run_declare(tr_graph_run *self, const tr_table *table, tr_error *error);
int tr_graph_run_apply(tr_graph_run *self, const tr_batch *batch, tr_error *error);
/* At a boundary, before a commit. */
int tr_graph_run_settle(tr_graph_run *self, tr_error *error);
void tr_graph_run_close(tr_graph_run *self);

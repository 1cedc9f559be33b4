/*
 * The sink for Elasticsearch and OpenSearch: an index for each table, and a document with an external version for each
 * row.
 *
 * The server forgets the version of a deleted document after a minute, so versions alone would not stop a request that
 * arrives later than that. Documents are therefore written through an alias, which each session replaces.
 */
#pragma once

#include "connectors/common/batch_sink/table_sink.h"
#include "core/json/json_reader.h"

typedef enum { TR_COSINE, TR_EUCLIDEAN, TR_INNER_PRODUCT } tr_similarity;

typedef struct {
    tr_strings hosts;
    int64_t version, batch_size, batch_bytes, record_bytes, in_flight;
    const char *api_key;
    tr_pairs dimensions;
    int similarity; /* a tr_similarity */
    tr_http_settings http;
} tr_search_config;

typedef struct {
    tr_table_sink tables;
    const tr_search_config *config;
    tr_arena arena;
    tr_strings hosts;
    const char *headers[3], *bulk_headers[3];
    bool is_opensearch; /* set by `greet` */
} tr_search;

typedef struct {
    tr_bytes opening; /* its name in a document, with what comes before and after that */
    int dimensions;   /* if it is a vector */
} tr_search_field;

/* A layout's `own`. */
typedef struct {
    const char *path; /* the index's name, for a URL */
    tr_search_field *fields;
    size_t record_bytes;
    const char *alias; /* set by `open`: what follows `path` in the name of the alias */
} tr_search_index;

/* sink.c */

/* Makes a request, and takes the reference to `body`, which may be NULL. Returns 1 for success, and 0 for 404. */
int tr_search_ask(tr_search *self, const char *method, const char *path, json_t *body, json_t **answer,
                  tr_error *error);

/* documents.c */

int tr_search_encode(const tr_layout *, const tr_keyed_row *, tr_buffer *out, tr_arena *scratch, tr_error *);
int tr_search_decode(const tr_layout *, tr_bytes body, tr_value *cells, tr_arena *, tr_error *);
/* A value that is not of its column's type stays text. */
void tr_search_read_source(const tr_layout *layout, const tr_json *source, tr_value *cells, tr_arena *arena);

/* indexes.c */

int tr_search_lay_out(tr_table_sink *, tr_layout *, tr_arena *, tr_error *);
int tr_search_look(tr_table_sink *, const tr_layout *, bool closely, tr_found *, tr_arena *, tr_error *);
int tr_search_create(tr_table_sink *, const tr_layout *, tr_error *);
int tr_search_open(tr_table_sink *, const tr_layout *, tr_error *);
int tr_search_alter(tr_table_sink *, tr_reshape *, tr_error *);
int tr_search_remake(tr_table_sink *, const tr_layout *, const json_t *definition, tr_error *);
int tr_search_remove(tr_table_sink *, const tr_layout *, tr_error *);

/* Global transaction ids. MySQL's set lists every transaction; MariaDB's has the latest of each domain. */
#pragma once

#include "connectors/mysql/binlog/bytes.h"

enum { TR_MY_TAG_LIMIT = 32 };

/* One id, or in a set of MySQL's the ids from `first` to `last`. */
typedef struct {
    bool of_mariadb;
    uint8_t uuid[16];
    char tag[TR_MY_TAG_LIMIT + 1];
    uint32_t domain, server;
    uint64_t first, last; /* 0 for a transaction that has no id */
} tr_my_gtid;

/* Zeroed is empty. */
typedef TR_LIST(tr_my_gtid) tr_my_gtids;

void tr_my_gtids_add(tr_my_gtids *set, const tr_my_gtid *ids);
/* Only a set of MySQL's can tell. */
bool tr_my_gtids_have(const tr_my_gtids *set, const tr_my_gtid *id);
/* Adds what either server prints. False if the text is no such set. */
bool tr_my_gtids_parse(tr_my_gtids *set, const char *text);
void tr_my_gtids_print(tr_buffer *out, const tr_my_gtid *items, size_t count);
/* MySQL's binary form, in a request for the log and at the start of each of its files. */
void tr_my_gtids_encode(tr_buffer *out, const tr_my_gtids *set);
bool tr_my_gtids_decode(tr_my_gtids *set, tr_my_bytes bytes);

static inline void tr_my_gtids_clear(tr_my_gtids *set)
{
    free(set->items);
    *set = (tr_my_gtids){0};
}
TR_DEFINE_AUTO_VALUE(tr_my_gtids, tr_my_gtids_clear)

/*
 * What the PostgreSQL source puts in a tr_column for other connectors.
 *
 * `native` is format_type() with only pg_catalog on the search path: built-in types are bare ("numeric(12,2)",
 * "integer[]", "timestamp(3) with time zone"), and all others are qualified and quoted ("public.mood[]"). Every type
 * name below is spelt the same way, and may go into SQL as it is. `default_text` is pg_get_expr()'s, for people only.
 *
 * `type` is the design's mapping: a domain has its base's; uuid, json, enums, intervals, timetz and all else are
 * STRING. An array is an ARRAY of its element's type, though a value may have any shape; one whose delimiter is not a
 * comma (box[]), or whose element is itself an array, is a STRING. A numeric is DECIMAL(p, s) if 0 <= s <= p <= 38,
 * else unbounded; either may hold NaN. Every cell is TR_TEXT, TR_NULL or TR_ABSENT.
 *
 * `native_detail` is always set, to one JSON object. Readers ignore members that they do not know.
 *
 *   "version"   TR_POSTGRES_DETAIL_VERSION
 *   "base"      pg_type.typname, bare, of what is left under all domains and one level of array:
 *               "int4", "timestamptz", "bpchar", "varbit", "jsonb", "citext", "mood"
 *   "kind"      what that is: "builtin", "enum", "composite", "range", "multirange" or "extension"
 *   "modifier"  the type modifier that applies to it (atttypmod, or the domain's); left out if there is none
 *   "array"     true if the column is an array of it; else left out
 *   "opaque"    true if it is an array whose `type` is STRING; else left out
 *   "labels"    for an enum: its labels, in order
 *   "collation" the name of the column's collation, unless that orders text by code point
 *   "nondeterministic"  true if texts that differ may be equal under it; else left out
 *   "precedence", "keeps_case"  only from the MySQL source; see transform/eval/native_text.h
 *   "case"      for citext, how the database makes lower case: "ascii", "full" (Unicode's rules for whole words) or
 *               "other" (a language's own); left out if by Unicode's rules for single characters
 *   "money_scale"  for money, the digits of its fraction, unless 2. Its text always shows 2.
 *   "types"     every type outside pg_catalog that the column needs, each after those that it needs itself; left out if
 *               there is none. Array types are not listed. Each has "kind", "name" and "schema" (quoted), and:
 *
 *     "enum"        "labels": in order; "label_ids": a number for each, which stays the same when it is renamed
 *     "domain"      "base": a type name with its modifier. Its constraints are left out: the source has checked them.
 *     "composite"   "attributes": [{"name": not quoted, "type": a type name with its modifier, "number": as label_ids}]
 *                   A table's row type is given as a composite.
 *     "range"       "subtype": a type name; "multirange": the name of its multirange type, which is made with it
 *     "extension"   "extension": its name, not quoted, if it has one. Any base type outside pg_catalog, and any type
 * that belongs to an extension. It cannot be created from this record: a sink that has no type of this name stores the
 * column as text.
 *
 * When a type changes (an enum gains a label, say), the source declares a new version of each table that uses it before
 * any row that needs the change. Only `native_detail` differs then. Values that are already delivered are mended by a
 * new copy when a label is renamed or a composite's attributes change.
 */
#pragma once

enum { TR_POSTGRES_DETAIL_VERSION = 1 };

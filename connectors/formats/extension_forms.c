#include "connectors/formats/extension_forms.h"

#include <endian.h>

#include "core/types/encoding.h"

#define EMPTY_COLLECTION "010700000000000000"

static uint32_t read_word(const char *bytes, bool little_endian)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return little_endian ? le32toh(word) : be32toh(word);
}

/* From extended WKB in hex: the byte order, the type with its flags, and then the SRID if a flag says so. */
static int write_geometry(tr_writer *writer, const tr_spelling *spelling, const char *text, size_t length,
                          tr_buffer *out, tr_error *error)
{
    enum { HAS_SRID = 0x20000000, SHORTEST = 9, POINT_SIZE = 21 };
    if (tr_starts_with(text, "NULL")) {
        tr_buffer_add_string(out, "null");
        return 0;
    }
    tr_value wkb;
    if (!tr_hex_decode(text, length, &writer->scratch, &wkb) || wkb.length < SHORTEST)
        return tr_fail(error, TR_DATA,
                       "Debezium's format takes only a geometry, or a plain array of them; cast the column to STRING "
                       "in a projection");
    bool little = wkb.bytes[0], has_srid = read_word(wkb.bytes + 1, little) & HAS_SRID;
    int32_t srid = (int32_t)read_word(wkb.bytes + 5, little);
    if (has_srid && spelling->plain_wkb) {
        char *plain = memmove((char *)wkb.bytes + sizeof srid, wkb.bytes, 5);
        plain[little ? 4 : 1] ^= HAS_SRID >> 24;
        wkb = (tr_value){.bytes = plain, .length = wkb.length - (uint32_t)sizeof srid};
    }
    tr_buffer_add_char(out, '{');
    for (size_t i = 0; tr_same(spelling->name, TR_DEBEZIUM_POINT) && i < 2; i++) {
        const tr_spelling number = {.form = TR_FORM_JAVA_FLOAT, .type = tr_type_of(TR_DOUBLE)};
        uint64_t bits = 0;
        if (wkb.length == POINT_SIZE)
            memcpy(&bits, wkb.bytes + 5 + i * sizeof bits, sizeof bits);
        tr_buffer_add_string(out, i ? "\"y\":" : "\"x\":");
        TR_TRY(tr_spelling_write(writer, &number, &(tr_value){.i64 = (int64_t)(little ? le64toh(bits) : be64toh(bits))},
                                 out, error));
        tr_buffer_add_char(out, ',');
    }
    tr_buffer_add_string(out, "\"wkb\":\"");
    tr_base64_add(out, wkb.bytes, wkb.length);
    tr_buffer_add_string(out, "\",\"srid\":");
    if (has_srid)
        tr_buffer_add_int(out, srid);
    else
        tr_buffer_add_string(out, "null");
    tr_buffer_add_char(out, '}');
    return 0;
}

/* From "{0101...:NULL}". */
static int write_geometries(tr_writer *writer, const tr_spelling *spelling, const char *text, tr_buffer *out,
                            tr_error *error)
{
    tr_buffer_add_char(out, '[');
    for (const char *at = text + (*text != 0); *at && *at != '}';) {
        size_t length = strcspn(at, ":}");
        TR_TRY(write_geometry(writer, spelling, at, length, out, error));
        at += length;
        if (*at == ':') {
            tr_buffer_add_char(out, ',');
            at++;
        }
    }
    tr_buffer_add_char(out, ']');
    return 0;
}

/* Appends the number at `*at`, and moves past it and the comma after it. */
static int write_element(tr_writer *writer, tr_kind kind, const char **at, tr_buffer *out, tr_error *error)
{
    const tr_spelling number = {.form = TR_FORM_JAVA_FLOAT, .type = tr_type_of(kind)};
    tr_value cell = {.bytes = *at, .length = (uint32_t)strcspn(*at, ",]}"), .state = TR_TEXT};
    *at += cell.length + ((*at)[cell.length] == ',');
    return tr_spelling_write(writer, &number, &cell, out, error);
}

/* From "[1,2.5]". */
static int write_vector(tr_writer *writer, tr_kind kind, const char *text, tr_buffer *out, tr_error *error)
{
    tr_buffer_add_char(out, '[');
    for (const char *first = text + (*text != 0), *at = first; *at && *at != ']';) {
        if (at != first)
            tr_buffer_add_char(out, ',');
        TR_TRY(write_element(writer, kind, &at, out, error));
    }
    tr_buffer_add_char(out, ']');
    return 0;
}

/* From "{1:1.5,3:-2}/5". Kafka Connect writes a map whose keys are not strings as a list of pairs. */
static int write_sparse_vector(tr_writer *writer, const char *text, tr_buffer *out, tr_error *error)
{
    const char *slash = strrchr(text, '/');
    long dimensions = slash ? strtol(slash + 1, NULL, 10) : 0;
    if (dimensions > INT16_MAX)
        return tr_fail(error, TR_DATA,
                       "Debezium's format cannot hold a sparse vector of more than %d dimensions; cast the column to "
                       "STRING in a projection",
                       INT16_MAX);
    tr_buffer_printf(out, "{\"dimensions\":%ld,\"vector\":[", dimensions);
    for (const char *first = text + (*text != 0), *at = first, *colon; (colon = strchr(at, ':'));) {
        tr_buffer_printf(out, "%s[%ld,", at == first ? "" : ",", strtol(at, NULL, 10));
        at = colon + 1;
        TR_TRY(write_element(writer, TR_DOUBLE, &at, out, error));
        tr_buffer_add_char(out, ']');
    }
    tr_buffer_add_string(out, "]}");
    return 0;
}

int tr_extension_form_write(tr_writer *writer, const tr_spelling *spelling, const char *text, tr_buffer *out,
                            tr_error *error)
{
    if (spelling->form == TR_FORM_POSTGIS) {
        text = *text ? text : EMPTY_COLLECTION;
        return write_geometry(writer, spelling, text, strlen(text), out, error);
    }
    if (spelling->form == TR_FORM_POSTGIS_ARRAY)
        return write_geometries(writer, spelling->children, text, out, error);
    if (spelling->form == TR_FORM_SPARSE_VECTOR)
        return write_sparse_vector(writer, text, out, error);
    return write_vector(writer, spelling->form == TR_FORM_HALF_VECTOR ? TR_FLOAT : TR_DOUBLE, text, out, error);
}

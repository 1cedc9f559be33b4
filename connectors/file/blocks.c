#include "connectors/file/blocks.h"

#include <inttypes.h>

#include "core/base/utf8.h"

static int take_header(tr_blocks *self, tr_byte_cursor *in, tr_decoder *decoder, tr_error *error)
{
    int found = tr_avro_take_header(in, &self->header, error);
    if (found <= 0)
        return found;
    const tr_bytes table = self->header.table;
    TR_AUTO(tr_buffer) schema = {0};
    tr_buffer_add(&schema, self->header.schema.data, self->header.schema.length);
    if (tr_decoder_use_schema(decoder, tr_buffer_string(&schema), error) < 0)
        return tr_wrap(error, "its schema");
    free(self->table);
    self->table = table.length && tr_utf8_valid(table.data, table.length) && !memchr(table.data, 0, table.length)
                      ? tr_format("%.*s", (int)table.length, (const char *)table.data)
                      : NULL;
    self->has_header = true;
    return 1;
}

static int take_block(tr_blocks *self, tr_byte_cursor *in, tr_lines *input, tr_error *error)
{
    tr_avro_block block;
    int found = tr_avro_take_block(in, &self->header, &block, error);
    if (found <= 0)
        return found;
    if (block.count <= self->to_skip) {
        self->to_skip -= block.count;
        input->breaks += block.count;
        return 1;
    }
    TR_TRY(tr_avro_expand(&self->header, block.stored, &self->expanded, &self->rest, error));
    self->left = block.count;
    return 1;
}

static int take_part(tr_blocks *self, tr_lines *input, tr_decoder *decoder, tr_error *error)
{
    if (self->rest.length)
        return tr_fail(error, TR_DATA, "a block is damaged: it has more bytes than its records");
    if (input->start == input->buffer.length)
        return 0;
    const uint8_t *start = (const uint8_t *)input->buffer.data + input->start;
    tr_byte_cursor in = {start, start + (input->buffer.length - input->start)};
    int found = !self->has_header || tr_avro_header_is_next(in) ? take_header(self, &in, decoder, error)
                                                                : take_block(self, &in, input, error);
    if (!found && input->ended)
        return tr_fail(error, TR_DATA, "the file is cut off inside %s", self->has_header ? "a block" : "its header");
    if (found > 0) {
        input->offset += in.at - start;
        input->searched = input->start += (size_t)(in.at - start);
    }
    return found;
}

static int next(tr_blocks *self, tr_lines *input, tr_decoder *decoder, tr_bytes *record, tr_error *error)
{
    for (;; self->to_skip--, input->breaks++) {
        while (!self->left) {
            int found = take_part(self, input, decoder, error);
            if (found <= 0)
                return found;
        }
        *record = (tr_bytes){self->rest.data, tr_decoder_measure(decoder, self->rest, !self->to_skip)};
        if (!record->length)
            return tr_fail(error, TR_DATA,
                           "the next record is cut off, damaged, or past a limit on its depth or its values");
        self->rest = (tr_bytes){(const char *)record->data + record->length, self->rest.length - record->length};
        self->left--;
        if (!self->to_skip)
            return 1;
    }
}

int tr_blocks_next(tr_blocks *self, tr_lines *input, tr_decoder *decoder, tr_bytes *record, tr_error *error)
{
    int found = next(self, input, decoder, record, error);
    return found < 0 ? tr_wrap(error, "%s after record %" PRId64, input->name, input->breaks) : found;
}

void tr_blocks_free(tr_blocks *self)
{
    free(self->table);
    tr_buffer_free(&self->expanded);
    *self = (tr_blocks){0};
}

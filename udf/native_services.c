/* The services that a C function calls back through its tr_call. */
#include "udf/native_services.h"

#include "core/base/log.h"
#include "core/types/text.h"
#include "udf/pack.h"

/* A function that goes on emitting this many times after it was refused is abandoned where it stands. */
enum { REFUSAL_LIMIT = 10000 };

static tr_native_instance *instance_of(tr_call *call)
{
    return (tr_native_instance *)((char *)call - offsetof(tr_native_instance, call));
}

static void *serve_alloc(tr_call *call, size_t size)
{
    return tr_arena_take(instance_of(call)->arena, size);
}

static int serve_emit(tr_call *call, const tr_value *fields)
{
    tr_native_instance *self = instance_of(call);
    if (TR_UNLIKELY(!self->emitted))
        return tr_call_fail(call, "only a table function's eval and a table aggregate's value may emit");
    if (TR_UNLIKELY(++self->emitted_rows > TR_EMIT_LIMIT)) {
        if (self->emitted_rows > TR_EMIT_LIMIT + REFUSAL_LIMIT && !self->scanning)
            longjmp(self->escape, 1);
        return -1;
    }
    for (uint32_t i = 0; i < call->result_type->field_count; i++)
        TR_PUSH(self->emitted->cells, fields[i]);
    return 0;
}

TR_PRINTF(2, 0) static void serve_fail(tr_call *call, const char *format, va_list arguments)
{
    tr_native_instance *self = instance_of(call);
    self->message.length = 0;
    tr_buffer_vprintf(&self->message, format, arguments);
}

TR_PRINTF(3, 0) static void serve_log(tr_call *call, int level, const char *format, va_list arguments)
{
    TR_AUTO(tr_buffer) line = {0};
    tr_buffer_vprintf(&line, format, arguments);
    tr_log_level known = level <= TR_LEVEL_ERROR     ? TR_LOG_ERROR
                         : level == TR_LEVEL_WARNING ? TR_LOG_WARNING
                         : level <= TR_LEVEL_INFO    ? TR_LOG_INFO
                                                     : TR_LOG_DEBUG;
    tr_log(known, "function %s: %s", instance_of(call)->bound->name, tr_buffer_string(&line));
}

/* Moves what was put in `text` to the arena. */
static tr_value take_text(tr_native_instance *self)
{
    tr_value text = tr_bytes_value(tr_arena_copy(self->arena, self->text.data, self->text.length), self->text.length);
    self->text.length = 0;
    return text;
}

TR_PRINTF(2, 0) static const char *serve_format(tr_call *call, const char *format, va_list arguments)
{
    tr_buffer_vprintf(&instance_of(call)->text, format, arguments);
    return take_text(instance_of(call)).bytes;
}

static const char *serve_option(tr_call *call, const char *key)
{
    return tr_pairs_get(instance_of(call)->bound->function->registration->options, key);
}

static void serve_write(tr_call *call, const void *bytes, size_t length)
{
    tr_buffer_add(&instance_of(call)->saved, bytes, length);
}

static tr_value serve_text(tr_call *call, const tr_type *type, const tr_value *value)
{
    if (value->state == TR_NULL)
        return *value;
    tr_text_print(&instance_of(call)->text, type, value);
    return take_text(instance_of(call));
}

static tr_value serve_pack(tr_call *call, const tr_type *type, const tr_value *value)
{
    tr_pack(&instance_of(call)->text, type, value);
    return take_text(instance_of(call));
}

static tr_value serve_unpack(tr_call *call, const tr_type *type, const void *bytes, size_t length)
{
    return tr_unpack(&(tr_bytes){bytes, length}, type, instance_of(call)->arena);
}

static tr_kind serve_type_kind(const tr_type *type)
{
    return type->kind;
}

static int32_t serve_type_precision(const tr_type *type)
{
    return type->precision;
}

static int32_t serve_type_scale(const tr_type *type)
{
    return type->scale;
}

static const tr_type *serve_type_field(const tr_type *type, uint32_t index, const char **name)
{
    if (index >= type->field_count)
        return NULL;
    if (name)
        *name = type->fields[index].name;
    return type->fields[index].type;
}

static const char *serve_type_name(tr_call *call, const tr_type *type)
{
    return tr_type_name(instance_of(call)->arena, type);
}

static bool may_use_entries(tr_native_instance *self, bool writes)
{
    if (!self->bound->keeps_entries)
        self->misuse = "it uses entries, so it must be an aggregate with the flag TR_KEEPS_ENTRIES";
    else if (!self->entries)
        self->misuse = "it uses entries where there are none; only a group of a view has them";
    else if (self->scanning)
        self->misuse = "it uses entries from inside a scan of them";
    else if (writes && self->only_reads)
        self->misuse = "its `value` sets an entry";
    return !self->misuse && !self->store_failed;
}

static tr_bytes bytes_in(tr_value value)
{
    return (tr_bytes){value.bytes, value.length};
}

static tr_value serve_entry(tr_call *call, tr_value key)
{
    tr_native_instance *self = instance_of(call);
    tr_bytes value;
    int found = may_use_entries(self, false)
                    ? tr_entries_get(self->entries, self->prefix, bytes_in(key), &value, self->store_error)
                    : 0;
    self->store_failed |= found < 0;
    return found > 0 ? tr_bytes_value(tr_arena_copy(self->arena, value.data, value.length), value.length)
                     : tr_null_value();
}

static void serve_set_entry(tr_call *call, tr_value key, tr_value value)
{
    tr_native_instance *self = instance_of(call);
    tr_bytes bytes = bytes_in(value);
    if (may_use_entries(self, true))
        self->store_failed = tr_entries_set(self->entries, self->prefix, bytes_in(key),
                                            value.state == TR_NULL ? NULL : &bytes, self->store_error) < 0;
}

typedef struct {
    tr_entry_visitor *visit;
    void *context;
} entry_scan;

static int visit_entry(void *context, tr_bytes key, tr_bytes value, TR_UNUSED tr_error *error)
{
    const entry_scan *scan = context;
    return scan->visit(scan->context, tr_bytes_value(key.data, key.length), tr_bytes_value(value.data, value.length)) !=
           0;
}

static void serve_scan_entries(tr_call *call, tr_value from, int direction, tr_entry_visitor *visit, void *context)
{
    tr_native_instance *self = instance_of(call);
    if (!may_use_entries(self, false))
        return;
    tr_bytes start = bytes_in(from);
    self->scanning = true;
    self->store_failed =
        tr_entries_scan(self->entries, self->prefix, from.state == TR_NULL ? NULL : &start, direction == TR_BACKWARDS,
                        visit_entry, &(entry_scan){visit, context}, self->store_error) < 0;
    self->scanning = false;
}

const tr_call_services tr_native_services = {
    .size = sizeof(tr_call_services),
    .alloc = serve_alloc,
    .emit = serve_emit,
    .fail = serve_fail,
    .log = serve_log,
    .format = serve_format,
    .option = serve_option,
    .write = serve_write,
    .text = serve_text,
    .pack = serve_pack,
    .unpack = serve_unpack,
    .type_kind = serve_type_kind,
    .type_precision = serve_type_precision,
    .type_scale = serve_type_scale,
    .type_field = serve_type_field,
    .type_name = serve_type_name,
    .entry = serve_entry,
    .set_entry = serve_set_entry,
    .scan_entries = serve_scan_entries,
};

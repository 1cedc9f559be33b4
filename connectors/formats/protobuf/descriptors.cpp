#include <google/protobuf/compiler/parser.h>
#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/descriptor_database.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <map>
#include <vector>

extern "C" {
#include "connectors/formats/protobuf/descriptors.h"
#include "core/types/encoding.h"
}

namespace pb = google::protobuf;

namespace
{

constexpr int NESTING_LIMIT = 32, MESSAGE_LIMIT = 2000, FIELD_LIMIT = 1600, FIELD_META = 1088;

/* A registry does not list these among a schema's references. libprotobuf has google/protobuf's own. */
const std::map<std::string, const char *> built_in = {
    {"confluent/meta.proto",
     "syntax = 'proto3'; package confluent; import 'google/protobuf/descriptor.proto';"
     "message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }"
     "extend google.protobuf.FileOptions { Meta file_meta = 1088; }"
     "extend google.protobuf.MessageOptions { Meta message_meta = 1088; }"
     "extend google.protobuf.FieldOptions { Meta field_meta = 1088; }"
     "extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }"
     "extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"},
    {"confluent/type/decimal.proto", "syntax = 'proto3'; package confluent.type;"
                                     "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"},
    {"google/type/date.proto",
     "syntax = 'proto3'; package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"},
    {"google/type/timeofday.proto",
     "syntax = 'proto3'; package google.type;"
     "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }"},
    {"google/type/money.proto", "syntax = 'proto3'; package google.type;"
                                "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"},
    {"google/type/latlng.proto",
     "syntax = 'proto3'; package google.type; message LatLng { double latitude = 1; double longitude = 2; }"},
    {"google/type/dayofweek.proto",
     "syntax = 'proto3'; package google.type; enum DayOfWeek { DAY_OF_WEEK_UNSPECIFIED = 0; MONDAY = 1; TUESDAY = 2;"
     "WEDNESDAY = 3; THURSDAY = 4; FRIDAY = 5; SATURDAY = 6; SUNDAY = 7; }"},
};

/* Keeps the first complaint. */
struct Complaints : pb::io::ErrorCollector, pb::DescriptorPool::ErrorCollector {
    std::string first;

    void AddError(int line, int, const std::string &message) override
    {
        note("line " + std::to_string(line + 1) + ": " + message);
    }

    void AddError(const std::string &, const std::string &element, const pb::Message *, ErrorLocation,
                  const std::string &message) override
    {
        note(element + ": " + message);
    }

    void note(const std::string &text)
    {
        if (first.empty())
            first = text;
    }
};

/* The parser calls itself for each level, with no limit of its own. */
bool too_deep(const char *text)
{
    Complaints ignored;
    pb::io::ArrayInputStream input(text, static_cast<int>(strlen(text)));
    pb::io::Tokenizer tokens(&input, &ignored);
    for (int depth = 0; tokens.Next();) {
        const std::string &token = tokens.current().text;
        depth = std::max(depth + (token == "{" || token == "<") - (token == "}" || token == ">"), 0);
        if (depth > NESTING_LIMIT)
            return true;
    }
    return false;
}

bool parse_file(const char *text, pb::FileDescriptorProto *file, Complaints *complaints)
{
    if (!strpbrk(text, ";{")) {
        TR_AUTO(tr_arena) arena = {};
        tr_value bytes;
        if (tr_base64_decode(text, strlen(text), &arena, &bytes) &&
            file->ParseFromArray(bytes.bytes, static_cast<int>(bytes.length)))
            return true;
        complaints->note("it is neither a .proto file nor a descriptor in base64");
        return false;
    }
    if (too_deep(text)) {
        complaints->note("it is nested past the limit of " + std::to_string(NESTING_LIMIT) + " levels");
        return false;
    }
    pb::io::ArrayInputStream input(text, static_cast<int>(strlen(text)));
    pb::io::Tokenizer tokens(&input, complaints);
    pb::compiler::Parser parser;
    parser.RecordErrorsTo(complaints);
    return parser.Parse(&tokens, file);
}

struct Files : pb::DescriptorDatabase {
    std::map<std::string, const char *> given;
    Complaints *complaints = nullptr;

    bool FindFileByName(const std::string &name, pb::FileDescriptorProto *file) override
    {
        const pb::FileDescriptor *own = name.rfind("google/protobuf/", 0) == 0
                                            ? pb::DescriptorPool::generated_pool()->FindFileByName(name)
                                            : nullptr;
        if (own) {
            own->CopyTo(file);
            return true;
        }
        const auto &texts = given.count(name) ? given : built_in;
        bool found = texts.count(name) && parse_file(texts.at(name), file, complaints);
        file->set_name(name);
        return found;
    }

    bool FindFileContainingSymbol(const std::string &, pb::FileDescriptorProto *) override
    {
        return false;
    }

    bool FindFileContainingExtension(const std::string &, int, pb::FileDescriptorProto *) override
    {
        return false;
    }
};

struct Copier {
    tr_arena *arena;
    std::vector<const pb::Descriptor *> found;
    std::map<const pb::Descriptor *, tr_proto_message *> messages;
    std::map<const pb::EnumDescriptor *, const tr_proto_symbol *> enums;

    const char *copy(const std::string &text) const
    {
        return tr_arena_copy(arena, text.data(), text.size());
    }

    tr_proto_message *message_for(const pb::Descriptor *descriptor)
    {
        tr_proto_message *&message = messages[descriptor];
        if (!message) {
            message = TR_NEW(arena, tr_proto_message, 1);
            found.push_back(descriptor);
        }
        return message;
    }

    const tr_proto_symbol *symbols_of(const pb::EnumDescriptor *descriptor)
    {
        const tr_proto_symbol *&known = enums[descriptor];
        if (!known) {
            tr_proto_symbol *symbols = TR_NEW(arena, tr_proto_symbol, descriptor->value_count());
            for (int i = 0; i < descriptor->value_count(); i++)
                symbols[i] = {descriptor->value(i)->number(), copy(descriptor->value(i)->name())};
            std::stable_sort(symbols, symbols + descriptor->value_count(),
                             [](const tr_proto_symbol &a, const tr_proto_symbol &b) { return a.number < b.number; });
            known = symbols;
        }
        return known;
    }

    /* The payloads of the fields with this number. */
    static std::vector<std::string> members(const std::string &bytes, int number)
    {
        pb::UnknownFieldSet set;
        std::vector<std::string> payloads;
        for (int i = 0, count = set.ParseFromString(bytes) ? set.field_count() : 0; i < count; i++) {
            if (set.field(i).number() == number && set.field(i).type() == pb::UnknownField::TYPE_LENGTH_DELIMITED)
                payloads.push_back(set.field(i).length_delimited());
        }
        return payloads;
    }

    tr_pairs parameters_of(const pb::FieldDescriptor *descriptor) const
    {
        std::vector<tr_pair> pairs;
        for (const std::string &meta : members(descriptor->options().SerializePartialAsString(), FIELD_META)) {
            for (const std::string &entry : members(meta, 2)) {
                auto keys = members(entry, 1), values = members(entry, 2);
                if (!keys.empty() && !values.empty())
                    pairs.push_back({copy(keys.back()), copy(values.back())});
            }
        }
        tr_pair *items = TR_NEW(arena, tr_pair, pairs.size());
        std::copy(pairs.begin(), pairs.end(), items);
        return {items, pairs.size()};
    }

    void copy_field(const pb::FieldDescriptor *descriptor, tr_proto_field *field)
    {
        field->name = copy(descriptor->name());
        field->number = static_cast<uint32_t>(descriptor->number());
        field->type = static_cast<tr_proto_type>(descriptor->type());
        field->repeated = descriptor->is_repeated();
        field->is_map = descriptor->is_map();
        field->has_presence = descriptor->has_presence();
        field->oneof = descriptor->real_containing_oneof() ? descriptor->real_containing_oneof()->index() : -1;
        field->parameters = parameters_of(descriptor);
        if (descriptor->message_type())
            field->message = message_for(descriptor->message_type());
        if (descriptor->enum_type()) {
            field->symbols = symbols_of(descriptor->enum_type());
            field->symbol_count = static_cast<uint32_t>(descriptor->enum_type()->value_count());
        }
    }

    void copy_message(const pb::Descriptor *descriptor)
    {
        tr_proto_message *message = messages[descriptor];
        message->name = copy(descriptor->name());
        message->full_name = copy(descriptor->full_name());
        message->count = static_cast<uint32_t>(descriptor->field_count());
        message->fields = TR_NEW(arena, tr_proto_field, message->count);
        for (int i = 0; i < descriptor->field_count(); i++) {
            copy_field(descriptor->field(i), &message->fields[i]);
            message->highest_number = std::max(message->highest_number, message->fields[i].number);
        }
        for (int i = 0; i < descriptor->reserved_range_count(); i++)
            message->highest_number =
                std::max(message->highest_number, static_cast<uint32_t>(descriptor->reserved_range(i)->end - 1));
    }
};

const pb::Descriptor *follow(const pb::FileDescriptor *file, const int64_t *path, size_t depth)
{
    const pb::Descriptor *message = nullptr;
    for (size_t i = 0; i < depth; i++) {
        if (path[i] < 0 || path[i] >= (message ? message->nested_type_count() : file->message_type_count()))
            return nullptr;
        int index = static_cast<int>(path[i]);
        message = message ? message->nested_type(index) : file->message_type(index);
    }
    return message;
}

} // namespace

int tr_proto_parse(tr_pairs texts, const int64_t *path, size_t depth, tr_arena *arena, tr_proto_schema *schema,
                   tr_error *error)
{
    const pb::LogSilencer quiet;
    const char *const root = "(the schema)";
    Complaints complaints;
    Files files;
    files.complaints = &complaints;
    for (size_t i = 0; i < texts.count; i++)
        files.given[i + 1 == texts.count ? root : texts.items[i].key] = texts.items[i].value;
    const pb::DescriptorPool pool(&files, &complaints);
    const pb::FileDescriptor *file = pool.FindFileByName(root);
    if (!file)
        return tr_fail(error, TR_DATA, "%.1000s", complaints.first.c_str());
    const pb::Descriptor *chosen = follow(file, path, depth);
    if (!chosen)
        return tr_fail(error, TR_DATA, "it has no message at the record's indexes");

    Copier copier{arena, {}, {}, {}};
    copier.message_for(chosen);
    for (size_t i = 0; i < copier.found.size(); i++) {
        if (i == MESSAGE_LIMIT || copier.found[i]->field_count() > FIELD_LIMIT)
            return tr_fail(error, TR_DATA, "it is past the limit of %d messages, or of %d fields in one", MESSAGE_LIMIT,
                           FIELD_LIMIT);
        copier.copy_message(copier.found[i]);
    }
    *schema = {TR_NEW(arena, tr_proto_message *, copier.found.size()), copier.found.size()};
    for (size_t i = 0; i < schema->count; i++)
        schema->messages[i] = copier.messages[copier.found[i]];
    return 0;
}

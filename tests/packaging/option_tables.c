/* Prints every option table as JSON, from which test_generated.py makes the reference page and the JSON Schema. */
#include <jansson.h>
#include <stdio.h>

#include "connectors/connectors.h"
#include "connectors/formats/declared.h"
#include "pipeline/config/definition.h"
#include "udf/models/models.h"
#include "udf/registry.h"

static json_t *add_rows(json_t *rows, const tr_option *option)
{
    static const char *const kinds[] = {
        [TR_OPTION_STRING] = "string",     [TR_OPTION_INT] = "int",       [TR_OPTION_BOOL] = "bool",
        [TR_OPTION_DURATION] = "duration", [TR_OPTION_CHOICE] = "choice", [TR_OPTION_STRINGS] = "strings",
        [TR_OPTION_PREFIX] = "prefix",     [TR_OPTION_NODE] = "node",     [TR_OPTION_HARMLESS] = "harmless",
        [TR_OPTION_REFUSED] = "refused",
    };
    for (; option && option->kind; option++) {
        json_t *choices = json_array();
        for (const char *const *choice = option->choices; choice && *choice; choice++)
            json_array_append_new(choices, json_string(*choice));
        json_array_append_new(rows, json_pack("{ss ss sb ss? sI sI so ss?}", "kind", kinds[option->kind], "key",
                                              option->key, "required", option->required, "default", option->fallback,
                                              "min", (json_int_t)option->min, "max", (json_int_t)option->max, "choices",
                                              choices, "doc", option->doc));
    }
    return rows;
}

static json_t *rows_of(const tr_option *options)
{
    return add_rows(json_array(), options);
}

static void add_connector(json_t *all, const char *name, const char *doc, const tr_option *options)
{
    json_object_set_new(all, name, json_pack("{ss so}", "doc", doc, "rows", rows_of(options)));
}

int main(void)
{
    json_t *sources = json_object(), *sinks = json_object(), *function = json_array();
    for (const tr_source_type *const *type = tr_source_types; *type; type++)
        add_connector(sources, (*type)->name, (*type)->doc, (*type)->options);
    for (const tr_sink_type *const *type = tr_sink_types; *type; type++)
        add_connector(sinks, (*type)->name, (*type)->doc, (*type)->options);
    for (size_t i = 0; tr_registry_options(i); i++)
        add_rows(function, tr_registry_options(i));

    json_t *all = json_pack("{so so so}", "sources", sources, "sinks", sinks, "user-defined-function", function);
    const struct {
        const char *name;
        const tr_option *options;
    } blocks[] = {
        {"file", tr_file_options},           {"source", tr_any_source_options},     {"sink", tr_any_sink_options},
        {"pipeline", tr_pipeline_options},   {"transform", tr_rule_options},        {"view", tr_view_options},
        {"route", tr_route_options},         {"schema", tr_declared_table_options}, {"model", tr_model_entry_options},
        {"model options", tr_model_options},
    };
    for (size_t i = 0; i < TR_COUNT(blocks); i++)
        json_object_set_new(all, blocks[i].name, rows_of(blocks[i].options));
    int status = json_dumpf(all, stdout, 0);
    json_decref(all);
    return status != 0;
}

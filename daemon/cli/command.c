#include "daemon/cli/command.h"

#include <stdio.h>

#include "core/base/log.h"
#include "core/base/scope.h"
#include "pipeline/runtime/run.h"

int tr_command_each_sink(tr_arguments *arguments, tr_command *command, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_strings names = tr_launch_sinks(&arguments->launch, &arguments->arena, &diagnostics);
    TR_TRY(tr_diagnostics_report(&diagnostics, error));
    int worst = 0;
    for (size_t i = 0; i < names.count; i++) {
        tr_arguments own = *arguments;
        tr_error failure;
        own.arena = (tr_arena){0};
        own.launch.sink = names.items[i];
        own.among_others = names.count > 1;
        tr_scope_enter(names.items[i]);
        int result = command(&own, &failure);
        tr_scope_enter(NULL);
        tr_arena_free(&own.arena);
        if (result < 0)
            tr_blame_sink(&failure, names.items[i]);
        bool is_worse = result < 0 && (worst >= 0 || failure.kind < error->kind);
        if (result < 0 && worst < 0)
            tr_log(TR_LOG_ERROR, "%s", is_worse ? error->message : failure.message);
        if (is_worse)
            *error = failure;
        worst = result < 0 || worst < 0 ? -1 : TR_MAX(worst, result);
    }
    return worst;
}

int tr_command_load(const tr_launch *launch, tr_definition **definition, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    *definition = tr_definition_read(launch, &diagnostics);
    return tr_diagnostics_report(&diagnostics, error);
}

int tr_command_catch_up(const tr_definition *definition, tr_error *error)
{
    tr_run run;
    tr_run_init(&run, definition);
    int result = tr_run_execute(&run, error);
    tr_run_clear(&run);
    return result;
}

int tr_command_print(tr_buffer *text, tr_error *error)
{
    if (fwrite(tr_buffer_string(text), 1, text->length, stdout) < text->length || fflush(stdout) < 0)
        return tr_fail_errno(error, "cannot write to stdout");
    return 0;
}

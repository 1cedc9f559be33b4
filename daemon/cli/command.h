/* The commands. Each takes the parsed command line, and returns 0, a positive exit code, or -1 with an error. */
#pragma once

#include "pipeline/load.h"

typedef struct {
    tr_arena arena;
    tr_strings operands; /* those after the pipeline file */
    tr_launch launch;    /* `path` is NULL if no file was named */
    const char *service, *listen, *kind, *language, *output;
    bool offline, sql, json, watch, repair, replace, all;
    bool among_others; /* the command is done for several sinks, of which launch.sink is one */
} tr_arguments;

typedef int tr_command(tr_arguments *arguments, tr_error *error);

tr_command tr_command_run, tr_command_check, tr_command_eval, tr_command_functions, tr_command_status,
    tr_command_resnapshot, tr_command_drop, tr_command_init, tr_command_udf, tr_command_verify, tr_command_reload,
    tr_command_replay, tr_command_cutover;

/* Does `command` for each sink of the file, with arguments->launch.sink set, whether or not another has failed. Gives
 * the worst outcome. */
int tr_command_each_sink(tr_arguments *arguments, tr_command *command, tr_error *error);
/* Reads the pipeline file for one sink, and logs what there is to say about it. */
int tr_command_load(const tr_launch *launch, tr_definition **definition, tr_error *error);
/* Runs a pipeline that was loaded with until_caught_up, in this thread. */
int tr_command_catch_up(const tr_definition *definition, tr_error *error);
/* Writes a command's result to stdout. Secrets are for the caller to mask, in text and not in numbers or syntax. */
int tr_command_print(tr_buffer *text, tr_error *error);

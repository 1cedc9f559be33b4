#include "daemon/command.h"

#include <stdio.h>

#include "core/secret.h"
#include "pipeline/run.h"

int tr_command_load(const tr_launch *launch, tr_definition **definition, tr_error *error)
{
    TR_AUTO(tr_findings) findings = {0};
    *definition = tr_definition_read(launch, &findings);
    return tr_findings_report(&findings, error);
}

int tr_command_print(tr_buffer *text, tr_error *error)
{
    TR_AUTO(tr_buffer) masked = {0};
    tr_secret_mask(&masked, tr_buffer_string(text));
    if (fputs(tr_buffer_string(&masked), stdout) < 0 || fflush(stdout) < 0)
        return tr_fail_errno(error, "cannot write to stdout");
    return 0;
}

#include "daemon/service/edition.h"

#include <sys/eventfd.h>

#include "core/base/log.h"
#include "core/base/scope.h"

static void *finish(tr_job *job, int result)
{
    job->result = result;
    job->done = true;
    eventfd_write(job->done_fd, 1);
    return NULL;
}

static void start(tr_job *job, void *(*work)(void *), void *argument)
{
    job->busy = tr_thread_start(&job->thread, work, argument) == 0;
    if (!job->busy)
        finish(job, tr_fail(&job->error, TR_RETRY, "cannot start a thread"));
}

bool tr_job_has_finished(tr_job *job)
{
    if (!job->done)
        return false;
    if (job->busy)
        pthread_join(job->thread, NULL);
    job->busy = false;
    return true;
}

static int load_branch(const tr_edition *e, tr_branch *branch, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_launch launch = e->launch;
    launch.sink = branch->name;
    tr_scope_enter(branch->name);
    branch->job.done_fd = e->job.done_fd;
    branch->definition = tr_definition_read(&launch, &diagnostics);
    if (branch->definition)
        tr_run_init(&branch->run, branch->definition);
    TR_TRY(tr_diagnostics_report(&diagnostics, error));
    if (e->count > 1 && branch->definition->source->one_shot)
        return tr_fail(error, TR_CONFIG, "each sink of a list reads the source, and this one can be read only once");
    /* The process goes on for the other sinks, so nothing would start this one again if it gave up. */
    branch->run.connected = e->count > 1 && !branch->definition->source_host.until_caught_up;
    return 0;
}

static int load(tr_edition *e, tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_strings names = tr_launch_sinks(&e->launch, &e->arena, &diagnostics);
    TR_TRY(tr_diagnostics_report(&diagnostics, error));
    e->branches = TR_NEW(&e->arena, tr_branch, names.count);
    e->count = names.count;
    for (size_t i = 0; i < e->count; i++) {
        e->branches[i].name = names.items[i];
        if (load_branch(e, &e->branches[i], error) < 0)
            return tr_blame_sink(error, names.items[i]);
    }
    return 0;
}

/* A sink that is down does not keep the others from taking the file. It is checked when it is back. */
static int check(tr_edition *e, tr_error *error)
{
    size_t passed = 0;
    for (size_t i = 0; i < e->count; i++) {
        tr_branch *branch = &e->branches[i];
        tr_scope_enter(branch->name);
        branch->run.reloads = !e->goes_back;
        if (tr_run_check(&branch->run, error) == 0) {
            passed++;
            continue;
        }
        if (error->kind != TR_RETRY || (!passed && i + 1 == e->count))
            return tr_blame_sink(error, branch->name);
        tr_log(TR_LOG_WARNING, "the file cannot be checked against this sink yet: %s", error->message);
    }
    return 0;
}

static void *load_edition(void *argument)
{
    tr_edition *e = argument;
    return finish(&e->job, load(e, &e->job.error));
}

static void *check_edition(void *argument)
{
    tr_edition *e = argument;
    return finish(&e->job, load(e, &e->job.error) < 0 ? -1 : check(e, &e->job.error));
}

tr_edition *tr_edition_load(const tr_launch *launch, bool checks, int done_fd)
{
    tr_edition *e = tr_alloc(sizeof *e);
    e->launch = *launch;
    e->goes_back = launch->text.data != NULL;
    if (e->goes_back)
        e->launch.text = tr_bytes_copy(&e->arena, launch->text);
    e->job.done_fd = done_fd;
    start(&e->job, checks ? check_edition : load_edition, e);
    return e;
}

static void *run_branch(void *argument)
{
    tr_branch *branch = argument;
    pthread_setname_np(pthread_self(), "reader");
    tr_scope_enter(branch->name);
    return finish(&branch->job, tr_run_execute(&branch->run, &branch->job.error));
}

void tr_edition_run(tr_edition *e)
{
    for (size_t i = 0; i < e->count; i++)
        start(&e->branches[i].job, run_branch, &e->branches[i]);
}

bool tr_edition_has_ended(tr_edition *e)
{
    bool ended = true;
    for (size_t i = 0; i < e->count; i++)
        ended &= tr_job_has_finished(&e->branches[i].job);
    return ended;
}

void tr_edition_free(tr_edition *e)
{
    if (!e)
        return;
    for (size_t i = 0; i < e->count && e->branches[i].definition; i++) {
        tr_run_clear(&e->branches[i].run);
        tr_definition_free(e->branches[i].definition);
    }
    tr_buffer_free(&e->earlier);
    tr_arena_free(&e->arena);
    free(e);
}

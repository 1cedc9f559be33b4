/*
 * The simulator: the real pipeline between a source and a sink in memory, under random writes, DDL, edits and crashes.
 *
 *   simulator FIRST [COUNT]   runs so many seeds, and prints the steps of each one that fails
 *   simulator FIRST aloud     runs one, with the pipeline's log and all that the sink is sent
 *
 * Seeds from 1000000 on dwell on history and append tables, and on copies that begin again. Those from 2000000 on
 * have views with joins and subqueries, and some have foreign keys at the sink. From 4000000 on, a partition that goes
 * has bounds.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "connectors/connectors.h"
#include "core/base/log.h"
#include "pipeline/control/request.h"
#include "pipeline/load.h"
#include "pipeline/runtime/run.h"
#include "tests/simulator/dice.h"
#include "tests/simulator/model.h"
#include "tests/simulator/promises.h"
#include "tests/simulator/sink.h"
#include "tests/simulator/source.h"
#include "tests/simulator/stamps.h"
#include "tests/simulator/steps.h"
#include "tests/simulator/store.h"
#include "tests/simulator/story.h"

enum {
    STEPS = 60,
    MOST_TRIES = 24,
    FIRST_RESTLESS_SEED = 1000000,
    FIRST_JOINING_SEED = 2000000,
    FIRST_BOUNDED_SEED = 4000000
};

const tr_source_type *const tr_source_types[] = {&world_source, NULL};
const tr_sink_type *const tr_sink_types[] = {&database_sink, &log_sink, NULL};

/* `resnapshot` requests are files. */
static char *state_root, *state_directory;
static struct {
    long steps, runs, comparisons, given_up;
} totals;

static bool change_meanwhile(bool amid_copy)
{
    if (amid_copy ? one_in(4) : !one_in(4))
        return false;
    tell("meanwhile:");
    (one_in(amid_copy ? 10 : 3) ? step_ddl : step_write)();
    for (int more = amid_copy ? roll(3) : 0; more; more--)
        step_write();
    promises_renew();
    totals.steps++;
    return true;
}

/* A process that has just started. It has one session, unless it pauses a flow. */
static int run_pipeline(tr_error *error)
{
    TR_AUTO(tr_diagnostics) diagnostics = {0};
    tr_launch launch = {"simulated.yaml", tr_bytes_of(file.text), state_root, .until_caught_up = true};
    TR_AUTO(tr_definition) *definition = tr_definition_read(&launch, &diagnostics);
    if (!definition)
        return tr_diagnostics_report(&diagnostics, error);
    definition->source_host.open_store = definition->sink_host.open_store = store_open;
    uint64_t dice_before = dice_state;
    /* The sink then merges apart, as it does for a daemon. */
    definition->sink_host.until_caught_up = one_in(3);
    tr_run run;
    tr_run_init(&run, definition);
    int status = tr_run_check(&run, error);
    for (int sessions = 0; sessions ? status < 0 && error->kind == TR_RESTART : status == 0; sessions++) {
        if (sessions > MOST_TRIES)
            fault("the run keeps starting over");
        history.paused |= sessions > 0;
        dice_state = dice_before + 100 * (uint64_t)sessions;
        source_meanwhile = sessions || file.settings.pauses ? NULL : source_meanwhile;
        status = story_fault() ? 0 : tr_session_run(&(tr_session){definition, &run.checked, &run.progress}, error);
    }
    tr_run_clear(&run);
    return status;
}

typedef enum { CAUGHT_UP, BEHIND, ENDED } outcome;

static void request_snapshot(int name, bool replaces)
{
    tr_error error;
    tell("resnapshot t%d%s", name, replaces ? " --replace" : "");
    if (tr_request_copy(state_directory, intern("public.t%d", name), replaces, &error) < 0)
        fault("%s", error.message);
    history.requested = true;
    if (replaces)
        promises_release_rows(name);
}

/* Returns false if that was done before, and did not help. */
static bool replace_rows(const char *message)
{
    const char *named = strstr(message, "public.t"), *view = strstr(message, "views.v");
    int name = view    ? version_of(file.settings.views[view[strlen("views.v")] - '0'].table)->name
               : named ? named[strlen("public.t")] - '0'
                       : -1;
    if (name < 0 || world_named(name) < 0 || history.tables[world_named(name)].replacements++ > 3)
        return false;
    request_snapshot(name, true);
    return true;
}

static outcome mend(const tr_error *error)
{
    int index;
    promises_watch(error->message, "an error");
    switch (model_judge_error(error, &index)) {
    case UNEXPECTED:
        fault("an unexpected error: %s", error->message);
        return ENDED;
    case REPLACE_THE_ROWS:
        if (replace_rows(error->message))
            return BEHIND;
        totals.given_up++;
        return ENDED;
    case GIVE_UP:
        totals.given_up++;
        return ENDED;
    case TRY_AGAIN:
        return BEHIND;
    case NAME_THE_TABLE:
        wishes.tables[index].answers++;
        break;
    case LET_IT_EVOLVE:
        wishes.settings.behavior = BY_DEFAULT;
        break;
    case WRITE_THE_FILE:
        break;
    }
    update_file();
    return BEHIND;
}

static outcome step_run(bool undisturbed)
{
    tr_error error;
    trouble = (struct trouble){0};
    if (with(WITH_TROUBLE) && one_in(2)) {
        trouble.spot = (trouble_spot)roll(TROUBLE_SPOTS);
        trouble.countdown = roll(trouble.spot == AT_ROW ? 12 : 4);
    }
    if (!with(WITH_STALE_FILES))
        update_file();
    source_meanwhile = undisturbed ? NULL : change_meanwhile;
    tell("run%s", file_is_stale() ? ", with a stale file" : "");
    promises_renew();

    /* How far the reader gets before it learns of the writer's failure is a matter of timing. */
    uint64_t dice_after = dice_state + 10000;
    int status = run_pipeline(&error);
    dice_state = dice_after;
    totals.runs++;
    tell("  %s", status < 0 ? error.message : "caught up");
    model_note_run();
    promises_check_kept_rows();
    if (status < 0 && strstr(error.message, " is paused: ") && !file_is_stale())
        model_compare(true);
    if (status < 0)
        return mend(&error);
    if (file_is_stale())
        return BEHIND;
    totals.comparisons++;
    model_compare(false);
    stamps_confirm();
    promises_confirm();
    history = (struct history){0};
    return CAUGHT_UP;
}

static outcome catch_up(void)
{
    for (int tries = 0; tries < MOST_TRIES * 4 && !story_fault(); tries++) {
        update_file();
        outcome result = step_run(true);
        if (result != BEHIND)
            return result;
    }
    fault("no run catches up");
    return ENDED;
}

/* After this the sink must have exactly the table's rows, whatever it was allowed before. */
static outcome step_rebuild(int index)
{
    if (catch_up() == ENDED)
        return ENDED;
    request_snapshot(version_of(index)->name, true);
    model_note_rebuild(index);
    return catch_up();
}

static outcome take_step(void)
{
    int choice = roll(40), index = any_table();
    totals.steps++;
    if (choice < 17)
        step_write();
    else if (choice < 24)
        step_ddl();
    else if (choice < 28)
        step_edit();
    else if ((choice == 28 || (choice > 35 && with(WITH_RESTLESS_COPIES))) && index >= 0)
        request_snapshot(version_of(index)->name, false);
    else if (choice == 29 && index >= 0)
        return step_rebuild(index);
    else
        return step_run(false);
    return BEHIND;
}

static void remove_request(TR_UNUSED void *context, const char *path, TR_UNUSED const char *table_name,
                           TR_UNUSED bool replaces)
{
    unlink(path);
}

static void print_sink(void)
{
    TR_MAP_EACH (entry, &delivered.tables) {
        const replica_table *t = entry->value;
        for (size_t i = 0; i < t->rows.count; i++) {
            TR_AUTO(tr_buffer) cells = {0};
            replica_print_row(&cells, t, &t->rows.items[i]);
            tell("the sink's %s has%s", t->name, tr_buffer_string(&cells));
        }
    }
    story_print();
}

static bool run_seed(uint64_t seed, bool aloud)
{
    story_begin(seed, aloud);
    int sparseness = 2 + roll(3);
    features = 0;
    for (feature f = 0; f < FEATURES; f++)
        features |= (unsigned)(f == WITH_LOG || f == WITH_DUPLICATE_KEYS ? one_in(4) : !one_in(sparseness)) << f;
    if (seed >= FIRST_JOINING_SEED)
        features |= 1U << WITH_VIEWS | 1U << WITH_JOINS | (unsigned)one_in(3) << WITH_REFERENCES;
    if (seed >= FIRST_RESTLESS_SEED && (seed < FIRST_JOINING_SEED || one_in(4)))
        features = (features & ~(1U << WITH_LOG)) | 1U << WITH_WRITE_MODES | 1U << WITH_RESTLESS_COPIES;
    if (seed >= FIRST_BOUNDED_SEED)
        features |= 1U << WITH_PARTITIONS | 1U << WITH_TABLE_DDL | 1U << WITH_BOUNDS;
    create_first_tables();
    choose_first_wishes();
    outcome last = BEHIND;
    for (int step = 0; step < STEPS && last != ENDED && !story_fault(); step++)
        last = take_step();
    if (last != ENDED && !story_fault())
        catch_up();

    bool passed = !story_fault();
    if (!passed)
        print_sink();
    tr_requests_each(state_directory, remove_request, NULL);
    replica_clear(&delivered);
    store_erase();
    promises_clear();
    stamps_clear();
    model_clear();
    world_clear();
    wishes = (struct wishes){0};
    file = (pipeline_file){0};
    story_end();
    return passed;
}

/* A failed assertion must name its seed too. */
static void print_and_abort(int number)
{
    story_print(); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    signal(number, SIG_DFL);
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: simulator FIRST_SEED [COUNT | aloud]\n", stderr);
        return 2;
    }
    bool aloud = argc == 3 && tr_same(argv[2], "aloud");
    uint64_t first = strtoull(argv[1], NULL, 10), count = argc == 3 && !aloud ? strtoull(argv[2], NULL, 10) : 1;
    tr_log_configure(aloud ? TR_LOG_INFO : 0, TR_LOG_PLAIN);
    signal(SIGABRT, print_and_abort);
    state_root = tr_format("%s/simulator-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    if (!mkdtemp(state_root)) {
        perror(state_root);
        return 2;
    }
    state_directory = tr_format("%s/simulated", state_root);
    TR_AUTO(char) *requests = tr_format("%s/resnapshot", state_directory);

    int64_t began_ms = tr_monotonic_ms();
    long failed = 0;
    for (uint64_t seed = first; seed < first + count; seed++)
        if (!run_seed(seed, aloud) && !failed++)
            fprintf(stderr, "the first failure came after %ld steps\n", totals.steps);
    printf("%" PRIu64
           " seeds, %ld failed, %ld ended by an expected error; %ld steps, %ld runs, %ld comparisons; %" PRId64
           " steps a second\n",
           count, failed, totals.given_up, totals.steps, totals.runs, totals.comparisons,
           totals.steps * 1000 / TR_MAX(tr_monotonic_ms() - began_ms, 1));
    rmdir(requests);
    rmdir(state_directory);
    rmdir(state_root);
    return failed > 0;
}

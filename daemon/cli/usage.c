#include "daemon/cli/usage.h"

#include <stdio.h>
#include <sysexits.h>

#include "core/base/log.h"
#include "core/base/nearest.h"
#include "daemon/cli/service.h"

typedef enum {
    UNTIL_CAUGHT_UP,
    LISTEN,
    OFFLINE,
    SQL,
    PIPELINE,
    JSON,
    WATCH,
    ALL,
    REPAIR,
    REPLACE,
    KIND,
    LANGUAGE,
    OUTPUT,
    SINK,
    STATE_DIR,
    UDF_PATH,
    JAR,
    SERVICE,
    LOG_FORMAT,
    LOG_LEVEL,
    FLAG_COUNT,
} flag;

static const struct {
    const char *name, *value, *doc;
} flags[FLAG_COUNT] = {
    [UNTIL_CAUGHT_UP] = {"--until-caught-up", NULL, "Exit once all that the source held at the start is in the sink"},
    [LISTEN] = {"--listen", "HOST:PORT", "Serve /metrics, /healthz and /readyz"},
    [OFFLINE] = {"--offline", NULL, "Connect nowhere"},
    [SQL] = {"--sql", NULL, "Change nothing, and print the SQL for an administrator"},
    [PIPELINE] = {"--pipeline", "FILE", "Use this file's functions and settings"},
    [JSON] = {"--json", NULL, "Print JSON"},
    [WATCH] = {"--watch", NULL, "Print it again every two seconds"},
    [ALL] = {"--all", NULL, "List every table and metric"},
    [REPAIR] = {"--repair", NULL, "Mend the rows that differ"},
    [REPLACE] = {"--replace", NULL, "Also remove the rows that only the sink has, such as soft-deleted ones"},
    [KIND] = {"--kind", "KIND", "scalar (the default), table, aggregate, table-aggregate or async"},
    [LANGUAGE] = {"--language", "LANGUAGE", "c (the default), java or python"},
    [OUTPUT] = {"--output", "FILE", "Write this file, not pipeline.yaml; - is stdout"},
    [SINK] = {"--sink", "NAME", "Only this sink of a list"},
    [STATE_DIR] = {"--state-dir", "DIR",
                   "Keep local state here (default $STATE_DIRECTORY, else $XDG_STATE_HOME/tailrace)"},
    [UDF_PATH] = {"--udf-path", "DIR", "Look for functions here too; repeatable"},
    [JAR] = {"--jar", "FILE", "Look for Java functions in this jar; repeatable"},
    [SERVICE] = {"--service", "NAME", "Use the file, state and secrets of the unit tailrace@NAME"},
    [LOG_FORMAT] = {"--log-format", "FORMAT", "text or json"},
    [LOG_LEVEL] = {"--log-level", "LEVEL", "error, warning, info (the default) or debug"},
};

#define TAKES(flag_) (1U << (flag_))
#define COMMON (TAKES(STATE_DIR) | TAKES(UDF_PATH) | TAKES(JAR) | TAKES(SERVICE) | TAKES(LOG_FORMAT) | TAKES(LOG_LEVEL))
#define ON_SINKS (COMMON | TAKES(SINK))

typedef struct {
    const char *name;
    tr_command *run;
    enum { NO_FILE, FILE_NEEDED, FILE_OPTIONAL } file;
    const char *operands; /* after the file */
    size_t least, most;
    unsigned flags;
    const char *doc;
} command;

static const command commands[] = {
    {"init", tr_command_init, NO_FILE, "SOURCE-URL SINK-URL", 2, 2, TAKES(OUTPUT),
     "Write a pipeline file from two URLs, as in postgres://app@db/shop"},
    {"run", tr_command_run, FILE_NEEDED, "", 0, 0, ON_SINKS | TAKES(UNTIL_CAUGHT_UP) | TAKES(LISTEN),
     "Run a pipeline until it is stopped; SIGHUP reloads the file"},
    {"check", tr_command_check, FILE_NEEDED, "", 0, 0, ON_SINKS | TAKES(OFFLINE) | TAKES(SQL),
     "Report every problem, then each table's output; changes nothing"},
    {"status", tr_command_status, FILE_NEEDED, "", 0, 0, ON_SINKS | TAKES(JSON) | TAKES(WATCH) | TAKES(ALL),
     "Show progress and lag, whether or not the daemon runs"},
    {"reload", tr_command_reload, FILE_NEEDED, "", 0, 0, COMMON,
     "Have the running daemon take the edited file, and report the outcome"},
    {"verify", tr_command_verify, FILE_NEEDED, "", 0, 0, ON_SINKS | TAKES(REPAIR),
     "Compare a database sink with the pipeline applied to the source"},
    {"resnapshot", tr_command_resnapshot, FILE_NEEDED, "TABLE...", 1, SIZE_MAX, ON_SINKS | TAKES(REPLACE),
     "Copy a table again, now or at the next start"},
    {"replay", tr_command_replay, FILE_NEEDED, "", 0, 0, ON_SINKS,
     "Send dead letters through today's rules, unless their rows have changed since"},
    {"cutover", tr_command_cutover, FILE_NEEDED, "", 0, 0, ON_SINKS | TAKES(SQL),
     "Catch up, then give a PostgreSQL sink the source's constraints, indexes and sequences"},
    {"drop", tr_command_drop, FILE_NEEDED, "", 0, 0, ON_SINKS,
     "Remove the state, and the slot and publications that tailrace made"},
    {"eval", tr_command_eval, NO_FILE, "EXPR", 1, 1, COMMON | TAKES(PIPELINE) | TAKES(JSON),
     "Print the value of one expression"},
    {"functions", tr_command_functions, FILE_OPTIONAL, "", 0, 0, COMMON | TAKES(PIPELINE),
     "List the functions with their signatures"},
    {"udf", tr_command_udf, NO_FILE, "new NAME", 2, 2, TAKES(KIND) | TAKES(LANGUAGE),
     "Make a folder with a function that builds, and a pipeline that tries it"},
};

static void add_synopsis(tr_buffer *out, const command *c)
{
    static const char *const files[] = {"", " PIPELINE.yaml", " [PIPELINE.yaml]"};
    tr_buffer_printf(out, "%s%s%s%s", c->name, files[c->file], *c->operands ? " " : "", c->operands);
}

static void print_overview(FILE *to)
{
    fputs("Usage: tailrace COMMAND [OPTION...]\n\n"
          "Takes changes from PostgreSQL, MySQL or Kafka through SQL and your own functions to a sink.\n\n",
          to);
    for (size_t i = 0; i < TR_COUNT(commands); i++) {
        TR_AUTO(tr_buffer) synopsis = {0};
        add_synopsis(&synopsis, &commands[i]);
        fprintf(to, "  %-35s %s\n", tr_buffer_string(&synopsis), commands[i].doc);
    }
    fputs("\n`tailrace COMMAND --help` lists a command's options, and `tailrace --version` prints the version.\n"
          "Exit codes: 0 done, 1 verify found a difference, 64 usage, 65 data that cannot be processed,\n"
          "75 a failure that may pass, 78 configuration.\n",
          to);
}

static void print_help(const command *c)
{
    TR_AUTO(tr_buffer) synopsis = {0};
    add_synopsis(&synopsis, c);
    printf("Usage: tailrace %s [OPTION...]\n\n%s.\n\n", tr_buffer_string(&synopsis), c->doc);
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        TR_AUTO(char) *left = tr_format("%s %s", flags[i].name, flags[i].value ? flags[i].value : "");
        if (c->flags & TAKES(i))
            printf("  %-22s %s\n", left, flags[i].doc);
    }
}

typedef struct {
    const command *command;
    const char *values[FLAG_COUNT]; /* the last one given; "" for a flag that takes none */
    const char **operands, **udf_path, **jars;
    size_t operand_count, udf_path_count, jar_count;
    bool help;
} parsed;

static int read_flag(parsed *p, tr_strings words, size_t *index, tr_error *error)
{
    const char *word = words.items[*index], *equals = strchr(word, '=');
    TR_AUTO(char) *name = tr_format("%.*s", (int)strcspn(word, "="), word);
    tr_nearest nearest = {.wanted = name};
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        if (!(p->command->flags & TAKES(i)))
            continue;
        tr_nearest_offer(&nearest, flags[i].name);
        if (!tr_same(name, flags[i].name))
            continue;
        const char *value = !flags[i].value            ? ""
                            : equals                   ? equals + 1
                            : *index + 1 < words.count ? words.items[++*index]
                                                       : "";
        if (flags[i].value ? !*value : equals != NULL)
            return tr_fail(error, TR_CONFIG, "%s takes %s", name, flags[i].value ? flags[i].value : "no value");
        p->values[i] = value;
        if (i == UDF_PATH)
            p->udf_path[p->udf_path_count++] = value;
        if (i == JAR)
            p->jars[p->jar_count++] = value;
        return 0;
    }
    return tr_fail(error, TR_CONFIG, "%s has no option %s%s", p->command->name, name, tr_nearest_hint(&nearest));
}

/* Only a word that starts with two dashes is a flag, so an expression may start with a minus sign. */
static int read_words(parsed *p, tr_strings words, tr_error *error)
{
    bool flags_ended = false;
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        if (!flags_ended && (tr_same(word, "--help") || tr_same(word, "-h")))
            p->help = true;
        else if (!flags_ended && tr_same(word, "--"))
            flags_ended = true;
        else if (!flags_ended && tr_starts_with(word, "--"))
            TR_TRY(read_flag(p, words, &i, error));
        else
            p->operands[p->operand_count++] = word;
    }
    return 0;
}

static int configure_log(const parsed *p, tr_error *error)
{
    const char *format = p->values[LOG_FORMAT], *level = p->values[LOG_LEVEL];
    tr_log_level most = !level || tr_same(level, "info") ? TR_LOG_INFO
                        : tr_same(level, "debug")        ? TR_LOG_DEBUG
                        : tr_same(level, "warning")      ? TR_LOG_WARNING
                                                         : TR_LOG_ERROR;
    if (most == TR_LOG_ERROR && !tr_same(level, "error"))
        return tr_fail(error, TR_CONFIG, "--log-level takes error, warning, info or debug");
    if (format && !tr_same(format, "json") && !tr_same(format, "text"))
        return tr_fail(error, TR_CONFIG, "--log-format takes text or json");
    bool json = tr_same(format, "json");
    tr_log_configure(most, tr_service_has_journal() ? json ? TR_LOG_JOURNAL_JSON : TR_LOG_JOURNAL
                           : json                   ? TR_LOG_JSON
                                                    : TR_LOG_PLAIN);
    return 0;
}

static const char *default_state_root(tr_arena *arena)
{
    const char *managed = getenv("STATE_DIRECTORY"), *xdg = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (managed && *managed)
        return tr_arena_copy(arena, managed, strcspn(managed, ":"));
    return xdg && *xdg ? tr_arena_format(arena, "%s/tailrace", xdg)
                       : tr_arena_format(arena, "%s/.local/state/tailrace", home ? home : ".");
}

static tr_launch launch_of(const parsed *p)
{
    return (tr_launch){
        .path = p->values[PIPELINE],
        .state_root = p->values[STATE_DIR],
        .sink = p->values[SINK],
        .udf_path = {p->udf_path, p->udf_path_count},
        .jars = {p->jars, p->jar_count},
        .until_caught_up = p->values[UNTIL_CAUGHT_UP],
    };
}

static int fill_arguments(const parsed *p, tr_arguments *a, tr_error *error)
{
    const command *c = p->command;
    const char *const *values = p->values;
    bool takes_file = c->file != NO_FILE && !values[SERVICE] && !values[PIPELINE] && p->operand_count;
    a->operands = (tr_strings){p->operands + takes_file, p->operand_count - takes_file};
    a->launch = launch_of(p);
    if (takes_file)
        a->launch.path = p->operands[0];
    a->service = values[SERVICE];
    a->listen = values[LISTEN];
    a->kind = values[KIND];
    a->language = values[LANGUAGE];
    a->output = values[OUTPUT];
    a->offline = values[OFFLINE];
    a->sql = values[SQL];
    a->json = values[JSON];
    a->watch = values[WATCH];
    a->all = values[ALL];
    a->repair = values[REPAIR];
    a->replace = values[REPLACE];
    if (!a->launch.state_root && !a->service)
        a->launch.state_root = default_state_root(&a->arena);
    if (c->file == FILE_NEEDED && !a->launch.path && !a->service)
        return tr_fail(error, TR_CONFIG, "%s needs a pipeline file, or --service NAME", c->name);
    if (a->operands.count < c->least)
        return tr_fail(error, TR_CONFIG, "%s needs %s", c->name, c->operands);
    if (a->operands.count > c->most)
        return tr_fail(error, TR_CONFIG, "too many arguments for %s%s", c->name,
                       c->run == tr_command_eval ? "; put the expression in quotes" : "");
    return 0;
}

static const command *find_command(const char *name, tr_error *error)
{
    tr_nearest nearest = {.wanted = name};
    for (size_t i = 0; i < TR_COUNT(commands); i++) {
        if (tr_same(commands[i].name, name))
            return &commands[i];
        tr_nearest_offer(&nearest, commands[i].name);
    }
    tr_fail(error, TR_CONFIG, "there is no command %s%s", name, tr_nearest_hint(&nearest));
    return NULL;
}

static parsed start_parsing(const command *c, size_t words, tr_arena *arena)
{
    return (parsed){
        .command = c,
        .operands = TR_NEW(arena, const char *, words),
        .udf_path = TR_NEW(arena, const char *, words),
        .jars = TR_NEW(arena, const char *, words),
    };
}

int tr_usage_parse_run_options(tr_strings words, tr_arena *arena, tr_launch *launch, tr_error *error)
{
    parsed p = start_parsing(find_command("run", error), words.count, arena);
    TR_TRY(read_words(&p, words, error));
    *launch = launch_of(&p);
    return 0;
}

tr_command *tr_usage_parse(int argc, char **argv, tr_arguments *arguments, int *exit_code)
{
    *exit_code = argc < 2 ? EX_USAGE : EX_OK;
    if (argc < 2 || tr_same(argv[1], "--help") || tr_same(argv[1], "-h") || tr_same(argv[1], "help")) {
        print_overview(argc < 2 ? stderr : stdout);
        return NULL;
    }
    if (tr_same(argv[1], "--version")) {
        puts("tailrace " TR_VERSION);
        return NULL;
    }
    tr_error error;
    tr_strings words = {(const char **)argv + 2, (size_t)argc - 2};
    parsed p = start_parsing(find_command(argv[1], &error), words.count, &arguments->arena);
    bool read = p.command && read_words(&p, words, &error) == 0;
    if (p.help) {
        print_help(p.command);
        return NULL;
    }
    if (read && configure_log(&p, &error) == 0 && fill_arguments(&p, arguments, &error) == 0)
        return p.command->run;
    tr_log(TR_LOG_ERROR, "%s", error.message);
    fprintf(stderr, "See `tailrace %s%s--help`.\n", p.command ? p.command->name : "", p.command ? " " : "");
    *exit_code = EX_USAGE;
    return NULL;
}

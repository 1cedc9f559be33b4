/* `tailrace init`: writes a pipeline file from two URLs. It connects nowhere, and writes no password. */
#include <ctype.h>
#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/base/number.h"
#include "core/types/value_json.h"
#include "daemon/cli/command.h"
#include "daemon/cli/url.h"

typedef struct {
    tr_arena *arena;
    tr_buffer text, secrets;
    const char *name; /* of the pipeline */
    const char *end;  /* "source" or "sink": the block that is being written */
    tr_url url;       /* of that end */
} draft;

static bool is_source(const draft *d)
{
    return tr_same(d->end, "source");
}

/* Quotes whatever YAML might read as anything but this text. */
static void add_scalar(tr_buffer *out, const char *text)
{
    bool plain = (isalnum((unsigned char)*text) || *text == '/') && text[strlen(text) - 1] != ':' &&
                 strcasecmp(text, "null") != 0;
    TR_AUTO(tr_buffer) literal = {0};
    for (const char *c = text; *c; c++) {
        plain = plain && (isalnum((unsigned char)*c) || strchr("_-./:,\\*", *c));
        tr_buffer_add(&literal, "$", tr_starts_with(c, "${"));
        tr_buffer_add_char(&literal, *c);
    }
    if (plain)
        tr_buffer_add_string(out, text);
    else
        tr_json_add_string(out, literal.data, literal.length);
}

static void add_key(draft *d, const char *key)
{
    tr_buffer_add_string(&d->text, "  ");
    add_scalar(&d->text, key);
    tr_buffer_add_string(&d->text, ": ");
}

static void put(draft *d, const char *key, const char *value)
{
    add_key(d, key);
    add_scalar(&d->text, value);
    tr_buffer_add_char(&d->text, '\n');
}

static void comment(draft *d, const char *text)
{
    tr_buffer_printf(&d->text, "  # %s\n", text);
}

/* Writes ${SOURCE_PASSWORD}, say, for `what` "password". */
static void put_secret(draft *d, const char *key, const char *what)
{
    char *name = tr_arena_format(d->arena, "%s_%s", d->end, what);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)toupper((unsigned char)*c) : '_';
    add_key(d, key);
    tr_buffer_printf(&d->text, "${%s}\n", name);
    tr_buffer_printf(&d->secrets, "%s%s", d->secrets.length ? " and " : "", name);
}

/* Removes a key from the query, and gives its value, or else `otherwise`. */
static const char *take(draft *d, const char *key, const char *otherwise)
{
    tr_pair *items = (tr_pair *)d->url.query.items;
    size_t kept = 0;
    for (size_t i = 0; i < d->url.query.count; i++) {
        if (tr_same(items[i].key, key))
            otherwise = items[i].value;
        else
            items[kept++] = items[i];
    }
    d->url.query.count = kept;
    return otherwise;
}

static void put_query(draft *d, const char *prefix)
{
    while (d->url.query.count) {
        const char *key = d->url.query.items[0].key, *value = take(d, key, NULL);
        const char *whole = tr_arena_format(d->arena, "%s%s", prefix, key);
        if (strcasestr(key, "password") || strcasestr(key, "secret") || strstr(key, "jaas") || strstr(key, "key.pem"))
            put_secret(d, whole, key);
        else
            put(d, whole, value);
    }
}

static int write_server(draft *d, const char *usual_port, const char *usual_user, tr_error *error)
{
    char *host = tr_arena_string(d->arena, take(d, "host", d->url.hosts ? d->url.hosts : "localhost"));
    char *colon = strchr(host, ',') ? NULL : strrchr(host, ':');
    bool has_port = colon && !strchr(colon, ']') && (*host == '[' || colon == strchr(host, ':'));
    const char *port = take(d, "port", has_port ? colon + 1 : usual_port);
    int64_t number;
    if (tr_int_parse(port, strlen(port), &number) != TR_PARSED || number < 1 || number > 65535)
        return tr_fail(error, TR_CONFIG, "its port must be a number from 1 to 65535");
    if (has_port)
        *colon = 0;
    if (*host == '[' && !strchr(host, ','))
        host = tr_arena_copy(d->arena, host + 1, strcspn(host + 1, "]"));
    const struct passwd *login = getpwuid(geteuid());
    put(d, "hostname", host);
    put(d, "port", port);
    put(d, "username", take(d, "user", d->url.user ? d->url.user : login ? login->pw_name : usual_user));
    if (take(d, "password", d->url.password))
        put_secret(d, "password", "password");
    else
        comment(d, is_source(d) ? "password: ${SOURCE_PASSWORD}" : "password: ${SINK_PASSWORD}");
    return 0;
}

/* What a slot's name may be. */
static const char *plain_name(const char *text, tr_arena *arena)
{
    char *name = tr_arena_format(arena, "%.50s", text);
    for (char *c = name; *c; c++)
        *c = isalnum((unsigned char)*c) ? (char)tolower((unsigned char)*c) : '_';
    return name;
}

static int write_postgres(draft *d, tr_error *error)
{
    const char *database = take(d, "dbname", d->url.path);
    if (!database)
        return tr_fail(error, TR_CONFIG, "it names no database: write postgres://USER@HOST:5432/DATABASE");
    TR_TRY(write_server(d, "5432", "postgres", error));
    put_query(d, "properties.");
    if (!is_source(d)) {
        comment(d, "Schemas and tables are created here as they are needed.");
        put(d, "database", database);
        return 0;
    }
    comment(d, "Patterns of database.schema.table, separated by commas. \\.* is any name.");
    put(d, "tables", tr_arena_format(d->arena, "%s.public.\\.*", database));
    comment(d, "The server keeps WAL for this slot until it is read. `tailrace drop` removes it.");
    put(d, "slot.name", plain_name(d->name, d->arena));
    return 0;
}

/* The URL may have the mysql client's TLS options, or any of the JDBC driver's. */
static int write_mysql(draft *d, tr_error *error)
{
    static const char *const tls_keys[] = {"mode", "ca", "cert", "key"};
    if (!d->url.path)
        return tr_fail(error, TR_CONFIG, "it names no database: write mysql://USER@HOST:3306/DATABASE");
    TR_TRY(write_server(d, "3306", "root", error));
    for (size_t i = 0; i < TR_COUNT(tls_keys); i++) {
        const char *value = take(d, tr_arena_format(d->arena, "ssl-%s", tls_keys[i]), NULL);
        if (value)
            put(d, tr_arena_format(d->arena, "ssl.%s", tls_keys[i]), value);
    }
    put_query(d, "jdbc.properties.");
    comment(d, "Patterns of database.table, separated by commas. \\.* is any name.");
    put(d, "tables", tr_arena_format(d->arena, "%s.\\.*", d->url.path));
    return 0;
}

static int write_kafka(draft *d, tr_error *error)
{
    if (!d->url.hosts || (is_source(d) && !d->url.path))
        return tr_fail(error, TR_CONFIG, "write kafka://HOST:9092/TOPIC%s",
                       is_source(d) ? "" : ", or leave the topic out");
    put(d, "properties.bootstrap.servers", d->url.hosts);
    if (d->url.user) {
        put(d, "properties.security.protocol", take(d, "security.protocol", "SASL_SSL"));
        put(d, "properties.sasl.mechanism", take(d, "sasl.mechanism", "PLAIN"));
        put(d, "properties.sasl.username", d->url.user);
        put_secret(d, "properties.sasl.password", "password");
    }
    put_query(d, "properties.");
    if (d->url.path)
        put(d, "topic", d->url.path);
    else
        comment(d, "Each table goes to a topic of its own name, unless `topic` names one for all.");
    put(d, "value.format", "debezium-json");
    return 0;
}

/* The path is made absolute, so that it means the same to a service. */
static int write_path(draft *d, tr_error *error)
{
    const tr_url *url = &d->url;
    if (!url->path || url->hosts)
        return tr_fail(error, TR_CONFIG, "write %s:PATH, or %s:///PATH from the root", url->scheme, url->scheme);
    bool whole = *url->path == '/' || tr_same(url->path, "-");
    TR_AUTO(char) *here = whole || url->rooted ? NULL : getcwd(NULL, 0);
    put(d, "path",
        whole ? url->path
              : tr_arena_format(d->arena, "%s/%s",
                                here          ? here
                                : url->rooted ? ""
                                              : ".",
                                url->path));
    put_query(d, "");
    return 0;
}

/* The URL without its password, which becomes a secret. */
static int write_redis(draft *d, tr_error *error)
{
    const tr_url *url = &d->url;
    if (!url->hosts)
        return tr_fail(error, TR_CONFIG, "write redis://HOST:6379/DATABASE, or rediss:// for TLS");
    put(d, "url", tr_arena_format(d->arena, "%s://%s/%s", url->scheme, url->hosts, url->path ? url->path : "0"));
    if (url->user && *url->user)
        put(d, "username", url->user);
    if (url->password)
        put_secret(d, "password", "password");
    comment(d, "hash or json keeps a key for each row, and stream a stream for each table.");
    put(d, "mode", take(d, "mode", "hash"));
    put_query(d, "");
    return 0;
}

/* A query often holds a token, so a URL with one is a secret as a whole. */
static int write_http(draft *d, tr_error *error)
{
    const tr_url *url = &d->url;
    if (!url->hosts)
        return tr_fail(error, TR_CONFIG, "write https://HOST/PATH");
    TR_AUTO(tr_buffer) path = {0};
    for (const char *c = url->path; c && *c; c++)
        tr_buffer_printf(&path, isgraph((unsigned char)*c) && !strchr("%?#", *c) ? "%c" : "%%%02X", (unsigned char)*c);
    if (url->query.count)
        put_secret(d, "url", "url");
    else
        put(d, "url", tr_arena_format(d->arena, "%s://%s/%s", url->scheme, url->hosts, tr_buffer_string(&path)));
    if (url->user)
        put(d, "username", url->user);
    if (url->password)
        put_secret(d, "password", "password");
    comment(d, "With a secret, each request is signed as Standard Webhooks says.");
    comment(d, "secret: ${SINK_SECRET}");
    return 0;
}

static int write_bare(draft *d, TR_UNUSED tr_error *error)
{
    put_query(d, "");
    return 0;
}

/* SCHEME+https://... is a server that speaks TLS. */
static int write_http_server(draft *d, const char *key, const char *port, const char *tls_port, tr_error *error)
{
    const tr_url *url = &d->url;
    bool tls = strchr(url->scheme, '+');
    if (!url->hosts)
        return tr_fail(error, TR_CONFIG, "it names no host");
    TR_AUTO(tr_buffer) urls = {0};
    tr_strings hosts = tr_strings_split((tr_strings){&url->hosts, 1}, d->arena);
    for (size_t i = 0; i < hosts.count; i++) {
        const char *host = hosts.items[i], *colon = strrchr(host, ':');
        tr_buffer_printf(&urls, "%shttp%s://%s", i ? "," : "", tls ? "s" : "", host);
        if (!colon || strchr(colon, ']'))
            tr_buffer_printf(&urls, ":%s", tls ? tls_port : port);
    }
    put(d, key, tr_buffer_string(&urls));
    if (url->user)
        put(d, "username", url->user);
    if (take(d, "password", url->password))
        put_secret(d, "password", "password");
    if (take(d, "api-key", NULL))
        put_secret(d, "api-key", "api-key");
    put_query(d, "");
    return 0;
}

static int write_clickhouse(draft *d, tr_error *error)
{
    if (d->url.hosts && strchr(d->url.hosts, ','))
        return tr_fail(error, TR_CONFIG, "it must name one host");
    TR_TRY(write_http_server(d, "url", "8123", "8443", error));
    if (d->url.path)
        put(d, "database", d->url.path);
    else
        comment(d, "Each table goes to a database with the name of its schema, unless `database` names one for all.");
    return 0;
}

static int write_search(draft *d, tr_error *error)
{
    if (d->url.path)
        return tr_fail(error, TR_CONFIG, "it must have no path; an index has its table's name, or that of a route");
    return write_http_server(d, "hosts", "9200", "9200", error);
}

static int write_datagen(draft *d, TR_UNUSED tr_error *error)
{
    put(d, "rows-per-second", take(d, "rows-per-second", "5"));
    put_query(d, "");
    tr_buffer_add_string(&d->text, "  schema:\n"
                                   "    - table: public.orders\n"
                                   "      columns: {id: BIGINT NOT NULL, customer: VARCHAR(8), quantity: SMALLINT}\n");
    return 0;
}

static int write_end(draft *d, const char *end, const tr_url *url, tr_error *error)
{
    static const struct {
        const char *scheme, *type, *only;
        int (*write)(draft *, tr_error *);
    } kinds[] = {
        {"postgres", "postgres", NULL, write_postgres},
        {"postgresql", "postgres", NULL, write_postgres},
        {"mysql", "mysql", "source", write_mysql},
        {"mariadb", "mysql", "source", write_mysql},
        {"kafka", "kafka", NULL, write_kafka},
        {"file", "file", NULL, write_path},
        {"datagen", "datagen", "source", write_datagen},
        {"sqlite", "sqlite", "sink", write_path},
        {"stdout", "stdout", "sink", write_bare},
        {"values", "values", "sink", write_bare},
        {"redis", "redis", "sink", write_redis},
        {"rediss", "redis", "sink", write_redis},
        {"valkey", "redis", "sink", write_redis},
        {"valkeys", "redis", "sink", write_redis},
        {"http", "http", "sink", write_http},
        {"https", "http", "sink", write_http},
        {"clickhouse", "clickhouse", "sink", write_clickhouse},
        {"clickhouse+https", "clickhouse", "sink", write_clickhouse},
        {"elasticsearch", "elasticsearch", "sink", write_search},
        {"elasticsearch+https", "elasticsearch", "sink", write_search},
        {"opensearch", "elasticsearch", "sink", write_search},
        {"opensearch+https", "elasticsearch", "sink", write_search},
    };
    d->end = end;
    d->url = *url;
    for (size_t i = 0; i < TR_COUNT(kinds); i++) {
        if (!tr_same(kinds[i].scheme, url->scheme) || (kinds[i].only && !tr_same(kinds[i].only, end)))
            continue;
        tr_buffer_printf(&d->text, "\n%s:\n", end);
        put(d, "type", kinds[i].type);
        return kinds[i].write(d, error) < 0 ? tr_wrap(error, "the %s URL", end) : 0;
    }
    return tr_fail(error, TR_CONFIG, "the %s URL must be postgres://USER@HOST/DATABASE, kafka://HOST:9092/TOPIC, %s",
                   end,
                   is_source(d) ? "mysql://USER@HOST/DATABASE, file:PATH or datagen"
                                : "file:PATH, sqlite:PATH, clickhouse://HOST, elasticsearch://HOST, redis://HOST, "
                                  "https://HOST/PATH, stdout or values");
}

static const char *stem_of(const char *path, tr_arena *arena)
{
    const char *name = basename(path), *dot = strrchr(name, '.');
    return tr_arena_copy(arena, name, dot && dot != name ? (size_t)(dot - name) : strlen(name));
}

/* The file's own name, if it has one that says something. Otherwise one that two pipelines are unlikely to share. */
static const char *choose_name(const char *output, const tr_url *source, const tr_url *sink, tr_arena *arena)
{
    const char *own = stem_of(output, arena);
    if (!tr_same(own, "pipeline") && !tr_same(own, "-"))
        return own;
    return plain_name(tr_arena_format(arena, "%.23s_to_%s",
                                      source->path ? stem_of(source->path, arena) : source->scheme,
                                      sink->path ? stem_of(sink->path, arena) : sink->scheme),
                      arena);
}

static const char examples[] =
    "\n"
    "# A rule reshapes and filters the tables that it matches. Tables with no rule go as they are.\n"
    "#transform:\n"
    "#  - source-table: public.orders\n"
    "#    projection: \"*, UPPER(customer) AS shouted\"\n"
    "#    filter: quantity > 0\n"
    "\n"
    "# A route gives a table another name at the sink.\n"
    "#route:\n"
    "#  - source-table: public.orders\n"
    "#    sink-table: reporting.orders\n";

static int save(const char *path, const tr_buffer *text, tr_error *error)
{
    FILE *file = fopen(path, "wxe");
    if (!file && errno == EEXIST)
        return tr_fail(error, TR_CONFIG, "%s exists; remove it, or name another file with --output", path);
    if (!file)
        return tr_fail_errno(error, "cannot create %s", path);
    bool written = fwrite(text->data, 1, text->length, file) == text->length;
    if (fclose(file) == 0 && written)
        return 0;
    tr_fail_errno(error, "cannot write %s", path);
    unlink(path);
    return -1;
}

static int write_draft(draft *d, tr_strings operands, const char *output, tr_error *error)
{
    tr_url source, sink;
    if (tr_url_parse(operands.items[0], d->arena, &source, error) < 0)
        return tr_wrap(error, "the source URL");
    if (tr_url_parse(operands.items[1], d->arena, &sink, error) < 0)
        return tr_wrap(error, "the sink URL");
    d->name = choose_name(output, &source, &sink, d->arena);
    tr_buffer_add_string(&d->text,
                         "# yaml-language-server: $schema=" TR_SCHEMA_PATH "\n"
                         "# `tailrace check` reports what is wrong with this file or its servers, and `tailrace run` "
                         "runs it.\n"
                         "# ${NAME} is read from the environment or a systemd credential, and never shown.\n");
    TR_TRY(write_end(d, "source", &source, error));
    tr_buffer_add_string(&d->text, examples);
    TR_TRY(write_end(d, "sink", &sink, error));
    tr_buffer_add_string(&d->text, "\npipeline:\n");
    comment(d, "The stored position goes by this name, so a new name starts afresh.");
    put(d, "name", d->name);
    comment(d, "Expressions mean what they do in PostgreSQL, and not what they do in Flink CDC.");
    put(d, "sql-dialect", "standard");
    comment(d, "user-defined-function:");
    comment(d, "  - {name: inc, classpath: tailrace.examples.AddOne}");

    bool printed = tr_same(output, "-");
    TR_TRY(printed ? tr_command_print(&d->text, error) : save(output, &d->text, error));
    if (d->secrets.length)
        tr_log(TR_LOG_INFO, "no password was written: set %s in the environment, or as a credential of the service",
               tr_buffer_string(&d->secrets));
    const char *instance = stem_of(output, d->arena);
    if (tr_same(output, tr_arena_format(d->arena, "/etc/tailrace/%s.yaml", instance)))
        tr_log(TR_LOG_INFO, "wrote %s; next, run `sudo tailrace check --service %s`", output, instance);
    else if (!printed)
        tr_log(TR_LOG_INFO, "wrote %s; next, run `tailrace check %s`", output, output);
    return 0;
}

int tr_command_init(tr_arguments *arguments, tr_error *error)
{
    draft d = {.arena = &arguments->arena};
    int result = write_draft(&d, arguments->operands, arguments->output ? arguments->output : "pipeline.yaml", error);
    tr_buffer_free(&d.text);
    tr_buffer_free(&d.secrets);
    return result;
}

#include "daemon/service/report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/base/metric.h"
#include "core/base/secret.h"
#include "core/storage/directory.h"

enum { FORMAT_VERSION = 1 };

/* The members of the JSON object of metrics. As a tree, those of thousands of tables would take many megabytes. */
typedef struct {
    tr_buffer text;
    const tr_metric_family *family; /* of the last one */
} listing;

static void add_metric(void *context, const tr_metric *metric)
{
    listing *list = context;
    const tr_metric_family *family = metric->family;
    int64_t value = metric->value;
    if (!tr_metric_in_scope(metric))
        return;
    json_t *labels = json_object();
    for (size_t i = 0; i < TR_COUNT(family->labels) && family->labels[i]; i++)
        json_object_set_new(labels, family->labels[i], json_string(metric->labels[i]));
    TR_AUTO(json_t) *json = json_pack("{soso}", "labels", labels, "value",
                                      family->unit ? json_real((double)value * family->unit) : json_integer(value));
    TR_AUTO(char) *text = json_dumps(json, JSON_COMPACT);
    if (list->family && tr_same(list->family->name, family->name))
        tr_buffer_printf(&list->text, ",%s", text);
    else
        tr_buffer_printf(&list->text, "%s\"%s\":[%s", list->family ? "]," : "", family->name, text);
    list->family = family;
}

static bool write_file(const char *path, const json_t *facts)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return false;
    listing list = {0};
    tr_metric_each(add_metric, &list);
    TR_AUTO(char) *members = json_dumps(facts, JSON_COMPACT | JSON_EMBED);
    bool written = members && fprintf(file, "{%s,\"metrics\":{%s%s}}", members, tr_buffer_string(&list.text),
                                      list.family ? "]" : "") > 0;
    tr_buffer_free(&list.text);
    return fclose(file) == 0 && written;
}

void tr_report_write(tr_report *report, const char *phase, const char *message)
{
    tr_error error;
    if (!report->creates && access(report->directory, F_OK) < 0)
        return;
    if (report->lock_fd < 0 && tr_directory_lock(report->directory, "daemon", &report->lock_fd, &error) < 0) {
        if (error.kind != TR_RETRY)
            tr_log(TR_LOG_WARNING, "`status` will not see this daemon: %s", error.message);
        return;
    }
    TR_AUTO(tr_buffer) masked = {0};
    tr_secret_mask(&masked, message ? message : "");
    TR_AUTO(json_t) *content =
        json_pack("{si si sf ss so?}", "version", FORMAT_VERSION, "pid", getpid(), "time", (double)tr_wall_us() / 1e6,
                  "phase", phase, "error", message ? json_string(tr_buffer_string(&masked)) : NULL);
    TR_AUTO(char) *draft = tr_format("%s/status.new", report->directory);
    TR_AUTO(char) *path = tr_format("%s/status.json", report->directory);
    if (!write_file(draft, content) || rename(draft, path) < 0) {
        tr_fail_errno(&error, "cannot write %s", path);
        tr_log(TR_LOG_WARNING, "%s", error.message);
    }
}

void tr_report_close(tr_report *report)
{
    if (report->lock_fd >= 0)
        close(report->lock_fd);
    free(report->directory);
}

bool tr_report_daemon_runs(const char *directory)
{
    TR_AUTO(char) *path = tr_format("%s/daemon.lock", directory);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool held = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0;
    if (fd >= 0)
        close(fd);
    return held;
}

int tr_report_read(const char *directory, json_t **report, tr_error *error)
{
    TR_AUTO(char) *path = tr_format("%s/status.json", directory);
    *report = NULL;
    if (access(path, R_OK) < 0)
        return errno == ENOENT ? 0 : tr_fail_errno(error, "cannot read %s", path);
    *report = json_load_file(path, 0, NULL);
    if (json_integer_value(json_object_get(*report, "version")) > FORMAT_VERSION)
        return tr_fail(error, TR_CONFIG, "%s was written by a newer tailrace; upgrade this one", path);
    return 0;
}

#include "core/base/log.h"

#include <jansson.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "core/base/scope.h"
#include "core/base/secret.h"

enum { REMEMBERED_LINES = 16, REPEAT_WINDOW_MS = 60000 };

typedef struct {
    uint64_t hash;
    int64_t shown_ms;
    uint64_t repeats;
} recent_line;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static tr_log_level most_shown = TR_LOG_INFO;
static tr_log_format line_format = TR_LOG_PLAIN;
static recent_line recent[REMEMBERED_LINES];
static tr_buffer progress; /* the line that is on the terminal, below the log */

#define ERASE_LINE "\r\033[K"

void tr_log_configure(tr_log_level most, tr_log_format format)
{
    most_shown = most;
    line_format = format;
}

/* Returns false for a line that was shown less than a minute ago; else says how often it was left out. */
static bool admit(tr_buffer *text)
{
    uint64_t hash = tr_hash(text->data, text->length, 0);
    int64_t now = tr_monotonic_ms();
    recent_line *slot = &recent[0];
    for (size_t i = 0; i < REMEMBERED_LINES && slot->hash != hash; i++)
        if (recent[i].hash == hash || recent[i].shown_ms < slot->shown_ms)
            slot = &recent[i];
    if (slot->hash == hash && now - slot->shown_ms < REPEAT_WINDOW_MS) {
        slot->repeats++;
        return false;
    }
    if (slot->hash == hash && slot->repeats)
        tr_buffer_printf(text, " (and %lu more times since it was last shown)", (unsigned long)slot->repeats);
    *slot = (recent_line){.hash = hash, .shown_ms = now};
    return true;
}

void tr_log_forget_repeats(void)
{
    pthread_mutex_lock(&lock);
    memset(recent, 0, sizeof recent);
    pthread_mutex_unlock(&lock);
}

static const char *level_name(tr_log_level level)
{
    return level == TR_LOG_ERROR     ? "error"
           : level == TR_LOG_WARNING ? "warning"
           : level == TR_LOG_INFO    ? "info"
                                     : "debug";
}

static void add_json(tr_buffer *line, tr_log_level level, const char *text)
{
    int64_t now = tr_wall_us();
    time_t seconds = now / 1000000;
    struct tm parts;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%FT%T", gmtime_r(&seconds, &parts));
    json_t *message = json_string(text);
    TR_AUTO(char) *quoted = json_dumps(message, JSON_ENCODE_ANY);
    json_decref(message);
    tr_buffer_printf(line, "{\"time\":\"%s.%03dZ\",\"level\":\"%s\",\"message\":%s}", stamp, (int)(now / 1000 % 1000),
                     level_name(level), quoted);
}

/* Text from users and servers may hold line breaks and terminal escapes, which must not pass for other events. A
 * person at a terminal gets a stack trace or a list on indented lines. */
static void add_text(tr_buffer *line, const char *text)
{
    for (const char *c = text; *c; c++) {
        if (*c == '\n') {
            const char *joint = c == text || strchr(".,:;?", c[-1]) ? " " : "; ";
            c += strspn(c, "\n ") - 1;
            if (c[1])
                tr_buffer_add_string(line, isatty(STDERR_FILENO) ? "\n    " : joint);
        } else if ((unsigned char)*c < ' ' && *c != '\t') {
            tr_buffer_printf(line, "\\x%02x", *c);
        } else {
            tr_buffer_add_char(line, *c);
        }
    }
}

void tr_log(tr_log_level level, const char *format, ...)
{
    if (level > most_shown)
        return;
    TR_AUTO(tr_buffer) raw = {0};
    TR_AUTO(tr_buffer) text = {0};
    TR_AUTO(tr_buffer) line = {0};
    if (tr_scope())
        tr_buffer_printf(&raw, "sink %s: ", tr_scope());
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&raw, format, arguments);
    va_end(arguments);
    tr_secret_mask(&text, tr_buffer_string(&raw));

    pthread_mutex_lock(&lock);
    if (level != TR_LOG_WARNING || admit(&text)) {
        if (progress.length)
            tr_buffer_add_string(&line, ERASE_LINE);
        if (line_format == TR_LOG_JOURNAL || line_format == TR_LOG_JOURNAL_JSON)
            tr_buffer_printf(&line, "<%d>", level);
        if (line_format == TR_LOG_JSON || line_format == TR_LOG_JOURNAL_JSON) {
            add_json(&line, level, tr_buffer_string(&text));
        } else {
            if (line_format == TR_LOG_PLAIN && level != TR_LOG_INFO)
                tr_buffer_printf(&line, "%s: ", level_name(level));
            add_text(&line, tr_buffer_string(&text));
        }
        tr_buffer_add_char(&line, '\n');
        tr_buffer_add(&line, progress.data, progress.length);
        fwrite(line.data, 1, line.length, stderr);
    }
    pthread_mutex_unlock(&lock);
}

/* A line that wrapped could not be erased, so it is cut short, between characters. */
void tr_log_progress(const char *text)
{
    enum { USUAL_COLUMNS = 80 };
    struct winsize size;
    if (most_shown < TR_LOG_INFO || line_format != TR_LOG_PLAIN || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) < 0 ||
        tr_same(getenv("TERM"), "dumb"))
        return;
    pthread_mutex_lock(&lock);
    bool shown = progress.length;
    progress.length = 0;
    add_text(&progress, text ? text : "");
    size_t room = (size.ws_col ? size.ws_col : USUAL_COLUMNS) - 1U;
    while (progress.length > room && room && (progress.data[room] & 0xC0) == 0x80)
        room--;
    progress.length = TR_MIN(progress.length, room);
    if (shown || progress.length)
        fprintf(stderr, ERASE_LINE "%s", tr_buffer_string(&progress));
    pthread_mutex_unlock(&lock);
}

/* Gives PCRE2 its own spelling of what Java and PostgreSQL write in another way. What is wrong is left for it to
 * refuse. */
#include "transform/builtins/regex.h"

enum { CLASS_DEPTH_LIMIT = 32 };

typedef struct {
    tr_buffer *out;
    const char *at, *end;
    bool java;
} speller;

static bool looks_at(const speller *s, const char *text)
{
    return (size_t)(s->end - s->at) >= strlen(text) && memcmp(s->at, text, strlen(text)) == 0;
}

static void copy(speller *s, size_t length)
{
    length = TR_MIN(length, (size_t)(s->end - s->at));
    tr_buffer_add(s->out, s->at, length);
    s->at += length;
}

/* Java's \p{Alpha} and its kin are POSIX's classes of ASCII, and it puts Is before Unicode's names. */
static void add_property(speller *s, const char *close, bool in_class)
{
    static const char *const posix[] = {"Lower", "Upper", "ASCII", "Alpha", "Digit",  "Alnum", "Punct",
                                        "Graph", "Print", "Blank", "Cntrl", "XDigit", "Space"};
    static const tr_pair renamed[] = {
        {"javaLowerCase", "Lowercase"},
        {"javaUpperCase", "Uppercase"},
        {"javaDigit", "Nd"},
        {"javaLetter", "L"},
        {"IsLetter", "L"},
        {"IsDigit", "Nd"},
        {"IsPunctuation", "P"},
        {"IsControl", "Cc"},
    };
    char letter = s->at[1];
    TR_AUTO(char) *name = tr_format("%.*s", (int)(close - s->at - 3), s->at + 3);
    s->at = close + 1;
    for (size_t i = 0; i < TR_COUNT(posix); i++) {
        if (!tr_same(name, posix[i]))
            continue;
        for (char *c = name; *c; c++)
            *c |= 0x20;
        tr_buffer_printf(s->out, in_class ? "[:%s%s:]" : "[[:%s%s:]]", letter == 'P' ? "^" : "", name);
        return;
    }
    const char *own = tr_pairs_get((tr_pairs){renamed, TR_COUNT(renamed)}, name);
    tr_buffer_printf(s->out, "\\%c{%s}", letter, own ? own : name + (tr_starts_with(name, "Is") ? 2 : 0));
}

/* One byte, one escape, or all that \Q quotes. */
static void add_item(speller *s, bool in_class)
{
    size_t rest = s->end - s->at;
    const char *close;
    if (looks_at(s, "\\u") && rest >= 6) {
        tr_buffer_printf(s->out, "\\x{%.4s}", s->at + 2);
        s->at += 6;
    } else if (!s->java && looks_at(s, "\\Z")) {
        tr_buffer_add_string(s->out, "\\z");
        s->at += 2;
    } else if (looks_at(s, "\\Q")) {
        close = memmem(s->at, rest, "\\E", 2);
        copy(s, close ? (size_t)(close + 2 - s->at) : rest);
    } else if (s->java && (looks_at(s, "\\p{") || looks_at(s, "\\P{")) &&
               (close = memchr(s->at, '}', TR_MIN(rest, 80)))) {
        add_property(s, close, in_class);
    } else {
        copy(s, *s->at == '\\' ? 2 : 1);
    }
}

static bool ends_run(const speller *s)
{
    return s->at == s->end || *s->at == '[' || *s->at == ']' || looks_at(s, "&&");
}

/* The members of a class up to its end, a class inside it or an &&. A ] or ^ that comes first is a member. */
static void add_run(speller *s)
{
    if (s->at < s->end && strchr("]^:.=", *s->at) && *s->at) {
        tr_buffer_add_char(s->out, '\\');
        copy(s, 1);
    }
    while (!ends_run(s))
        add_item(s, true);
}

/* In Java, [a[b]] is a union and [a&&b] an intersection. Here they become look-aheads before any one character. */
static void add_class(speller *s, int depth)
{
    bool negated = looks_at(s, "[^");
    const char *first = s->at += 1 + negated;
    size_t start = s->out->length;
    tr_buffer_add_string(s->out, negated ? "[^" : "[");
    add_run(s);
    if (s->at == s->end || *s->at == ']') {
        copy(s, 1);
        return;
    }

    s->at = first;
    s->out->length = start;
    tr_buffer_add_string(s->out, negated ? "(?:(?!(?=" : "(?:(?=(?=");
    for (bool opens = true; s->at < s->end && (*s->at != ']' || s->at == first) && depth < CLASS_DEPTH_LIMIT;) {
        if (looks_at(s, "&&")) {
            tr_buffer_add_string(s->out, ")(?=");
            s->at += 2;
            opens = true;
            continue;
        }
        tr_buffer_add_string(s->out, opens ? "" : "|");
        opens = false;
        if (*s->at == '[') {
            add_class(s, depth + 1);
        } else {
            tr_buffer_add_char(s->out, '[');
            add_run(s);
            tr_buffer_add_char(s->out, ']');
        }
    }
    if (s->at == s->end || depth == CLASS_DEPTH_LIMIT) {
        s->at = s->end;
        return;
    }
    s->at++;
    tr_buffer_add_string(s->out, "))(?s:.))");
}

void tr_regex_respell(tr_buffer *out, const tr_value *pattern, unsigned flags)
{
    if (pattern->length == 0)
        return;
    speller s = {out, pattern->bytes, pattern->bytes + pattern->length, flags & TR_REGEX_JAVA};
    while (s.at < s.end) {
        if (s.java && *s.at == '[')
            add_class(&s, 0);
        else
            add_item(&s, false);
    }
}

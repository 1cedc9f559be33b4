#include "transform/builtins/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <time.h>

#include "core/types/compare.h"
#include "transform/builtins/java_regex.h"

enum { CACHE_SIZE = 64, STACK_LIMIT = 16 << 20 };

/*
 * PCRE2 limits the steps from each place in the text, but not their sum, which can grow with the square of the length.
 * So one call is given only as many places as STRIDE_WORK allows, and the clock is read between calls. A search of a
 * short text is one call, and reads no clock.
 */
enum {
    STEP_LIMIT = 10000000, /* from one place */
    STRIDE_WORK = 1 << 29, /* places times steps, and places times bytes */
    SHORT_STRIDE = STRIDE_WORK / STEP_LIMIT,
    TIME_LIMIT_MS = 1000,
    BYTES_PER_EXTRA_MS = 4096,
};

typedef struct {
    tr_buffer pattern;
    unsigned flags;
    pcre2_code *code;
} cache_entry;

struct tr_matcher {
    pcre2_match_context *context;
    pcre2_jit_stack *stack;
    pcre2_match_data *data;
    cache_entry *cache; /* CACHE_SIZE entries, once a pattern has varied */
    size_t last_place;  /* the context's limits, as last set */
    uint32_t steps;
    tr_java_marks marks;
};

/* PCRE2 then ends the process when memory runs out, as all else does. */
static void *allocate(size_t size, TR_UNUSED void *context)
{
    return tr_realloc(NULL, size);
}

static void deallocate(void *memory, TR_UNUSED void *context)
{
    free(memory);
}

TR_DEFINE_AUTO(pcre2_general_context, pcre2_general_context_free)
TR_DEFINE_AUTO(pcre2_compile_context, pcre2_compile_context_free)

/* PostgreSQL's \u00e9 and \Z, as PCRE2 spells them. What is wrong is left for it to refuse. */
static void respell(tr_buffer *out, const tr_value *pattern)
{
    for (size_t at = 0, length; at < pattern->length; at += length) {
        const char *item = pattern->bytes + at, *close;
        size_t rest = pattern->length - at;
        char escape = *item == '\\' && rest > 1 ? item[1] : 0;
        length = escape == 'u' && rest >= 6 ? 6 : escape ? 2 : 1;
        if (escape == 'Q')
            length = (close = memmem(item, rest, "\\E", 2)) ? (size_t)(close + 2 - item) : rest;
        if (escape == 'u' && length == 6)
            tr_buffer_printf(out, "\\x{%.4s}", item + 2);
        else
            tr_buffer_add(out, escape == 'Z' ? "\\z" : item, length);
    }
}

/* Sets *gives_null if the failure is one that Flink answers with NULL. No message has the pattern: it may be secret. */
static pcre2_code *compile(const tr_value *pattern, unsigned flags, bool *gives_null, tr_error *error)
{
    uint32_t options = PCRE2_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_USE_OFFSET_LIMIT;
    TR_AUTO(tr_buffer) spelt = {0};
    *gives_null = false;
    if (flags & TR_REGEX_JAVA) {
        tr_java_verdict verdict = tr_java_regex_translate(&spelt, pattern, flags & TR_REGEX_READS_GROUPS, error);
        *gives_null = verdict == TR_JAVA_REJECTS && (flags & TR_REGEX_BAD_IS_NULL);
        if (verdict != TR_JAVA_RUNS)
            return NULL;
    } else {
        options |= PCRE2_DOTALL | PCRE2_DOLLAR_ENDONLY | PCRE2_UCP | (flags & TR_REGEX_CASE_BLIND ? PCRE2_CASELESS : 0);
        respell(&spelt, pattern);
    }

    TR_AUTO(pcre2_general_context) *memory = pcre2_general_context_create(allocate, deallocate, NULL);
    TR_AUTO(pcre2_compile_context) *context = pcre2_compile_context_create(memory);
    int status;
    size_t offset;
    const char *text = tr_buffer_string(&spelt);
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)text, spelt.length, options, &status, &offset, context);
    if (!code) {
        char reason[200];
        pcre2_get_error_message(status, (PCRE2_UCHAR *)reason, sizeof reason);
        if (flags & TR_REGEX_JAVA)
            tr_fail(error, TR_DATA, "tailrace cannot run the pattern as Java would: %s", reason);
        else
            tr_fail(error, TR_DATA, "the pattern is wrong after %zu characters: %s",
                    tr_utf8_count(text, TR_MIN(offset, spelt.length)), reason);
        return NULL;
    }
    /* Where the system forbids this, pcre2_match interprets the pattern. */
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    return code;
}

static void release_code(void *code)
{
    pcre2_code_free(code);
}

static void close_matcher(void *state)
{
    tr_matcher *matcher = state;
    for (size_t i = 0; matcher->cache && i < CACHE_SIZE; i++) {
        tr_buffer_free(&matcher->cache[i].pattern);
        pcre2_code_free(matcher->cache[i].code);
    }
    free(matcher->cache);
    pcre2_match_data_free(matcher->data);
    pcre2_match_context_free(matcher->context);
    pcre2_jit_stack_free(matcher->stack);
    free(matcher);
}

static int give_null(TR_UNUSED tr_invocation *call, TR_UNUSED const tr_value *arguments, tr_value *result)
{
    return tr_return_null(result);
}

int tr_regex_bind(tr_site *site, const tr_value *pattern, unsigned flags, tr_error *error)
{
    site->close = close_matcher;
    site->release = release_code;
    bool gives_null;
    if (!pattern || (site->prepared = compile(pattern, flags, &gives_null, error)))
        return 0;
    if (!gives_null)
        return tr_site_blame(site, 1, error);
    site->warning = tr_arena_format(site->arena, "this gives NULL for every row: %s", error->message);
    site->eval = give_null;
    return 0;
}

int tr_bind_regex(tr_site *site, tr_error *error)
{
    return tr_regex_bind(site, tr_site_constant(site, 1), (unsigned)site->variant, error);
}

static int call_out(pcre2_callout_block *block, void *marks)
{
    const tr_value text = {.bytes = (const char *)block->subject, .length = (uint32_t)block->subject_length};
    return !tr_java_regex_callout(marks, block->callout_number, &text, block->current_position);
}

static tr_matcher *open_matcher(unsigned flags)
{
    TR_AUTO(pcre2_general_context) *memory = pcre2_general_context_create(allocate, deallocate, NULL);
    tr_matcher *matcher = tr_alloc(sizeof *matcher);
    matcher->context = pcre2_match_context_create(memory);
    matcher->stack = pcre2_jit_stack_create(32 << 10, STACK_LIMIT, memory);
    pcre2_jit_stack_assign(matcher->context, NULL, matcher->stack);
    if (flags & TR_REGEX_JAVA)
        pcre2_set_callout(matcher->context, call_out, &matcher->marks);
    pcre2_set_heap_limit(matcher->context, STACK_LIMIT >> 10);
    return matcher;
}

static const pcre2_code *find_cached(tr_matcher *matcher, const tr_value *pattern, unsigned flags, bool *gives_null,
                                     tr_error *error)
{
    if (!matcher->cache)
        matcher->cache = tr_alloc(CACHE_SIZE * sizeof *matcher->cache);
    cache_entry *entry = &matcher->cache[tr_value_hash(tr_type_of(TR_STRING), pattern, flags) % CACHE_SIZE];
    tr_value known = {.bytes = entry->pattern.data, .length = (uint32_t)entry->pattern.length};
    if (entry->code && entry->flags == flags && tr_bytes_compare(&known, pattern) == 0)
        return entry->code;
    pcre2_code_free(entry->code);
    entry->code = compile(pattern, flags, gives_null, error);
    entry->flags = flags;
    entry->pattern.length = 0;
    if (entry->code)
        tr_buffer_add(&entry->pattern, pattern->bytes, pattern->length);
    return entry->code;
}

int tr_regex_search_start(tr_invocation *call, const tr_value *text, const tr_value *pattern, unsigned flags,
                          tr_regex_search *search)
{
    if (!call->state)
        call->state = open_matcher(flags);
    tr_matcher *matcher = call->state;
    const pcre2_code *code = call->site->prepared;
    bool gives_null = false;
    if (!code && !(code = find_cached(matcher, pattern, flags, &gives_null, call->error)))
        return gives_null ? 0 : -1;
    /* Checked once here, and much faster than PCRE2 would for each match. */
    if (!tr_utf8_valid(text->bytes, text->length))
        return tr_fail(call->error, TR_DATA, "the text is not UTF-8");

    *search = (tr_regex_search){.matcher = matcher, .code = code, .text = text};
    size_t places = (size_t)text->length + 1;
    search->stride = places * places <= STRIDE_WORK ? places : TR_MAX(STRIDE_WORK / places, 8);
    pcre2_pattern_info(code, PCRE2_INFO_CAPTURECOUNT, &search->group_count);
    if (!matcher->data || pcre2_get_ovector_count(matcher->data) <= search->group_count) {
        pcre2_match_data_free(matcher->data);
        matcher->data = pcre2_match_data_create_from_pattern(code, NULL);
    }
    search->bounds = pcre2_get_ovector_pointer(matcher->data);
    return 1;
}

static int check_time(tr_regex_search *search, tr_error *error)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    int64_t now_ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
    int64_t allowed_ms = TIME_LIMIT_MS + search->text->length / BYTES_PER_EXTRA_MS;
    search->untimed = 0;
    if (!search->deadline_ms)
        search->deadline_ms = now_ms + allowed_ms;
    if (now_ms <= search->deadline_ms)
        return 0;
    return tr_fail(
        error, TR_DATA,
        "the pattern takes more than the limit of %.1f s on a text of %u bytes: anchor it with ^, or simplify it",
        (double)allowed_ms / 1000, search->text->length);
}

static bool is_anchored(const pcre2_code *code)
{
    uint32_t options;
    pcre2_pattern_info(code, PCRE2_INFO_ALLOPTIONS, &options);
    return options & PCRE2_ANCHORED;
}

static void set_limits(tr_matcher *matcher, size_t last_place, uint32_t steps)
{
    if (matcher->last_place == last_place && matcher->steps == steps)
        return;
    pcre2_set_offset_limit(matcher->context, matcher->last_place = last_place);
    pcre2_set_match_limit(matcher->context, matcher->steps = steps);
}

/* Tries the places of one stride, and moves `next` past those that it has settled. Returns PCRE2's status. */
static int search_stride(tr_regex_search *search)
{
    const tr_value *text = search->text;
    tr_matcher *matcher = search->matcher;
    size_t from = search->next, last = TR_MIN(from + search->stride - 1, text->length);
    while (last < text->length && (text->bytes[last] & 0xC0) == 0x80)
        last++;
    set_limits(matcher, last < text->length ? last : PCRE2_UNSET,
               search->stride > SHORT_STRIDE ? STRIDE_WORK / (uint32_t)search->stride : STEP_LIMIT);
    int status = pcre2_match(search->code, (PCRE2_SPTR)(text->length ? text->bytes : ""), text->length, from,
                             PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    if (status >= 0) {
        size_t start = search->bounds[0], end = search->bounds[1];
        search->next = end > start ? end : tr_next_character(text, end);
    } else if (status == PCRE2_ERROR_NOMATCH) {
        search->next = last == text->length || is_anchored(search->code) ? (size_t)text->length + 1
                                                                         : tr_next_character(text, last);
    }
    search->untimed += search->next - from;
    return status;
}

int tr_regex_search_next(tr_regex_search *search, tr_error *error)
{
    while (search->next <= search->text->length) {
        if (search->untimed >= search->stride)
            TR_TRY(check_time(search, error));
        int status = search->bounds_count = search_stride(search);
        if (status >= 0)
            return 1;
        if (status == PCRE2_ERROR_MATCHLIMIT && search->stride > SHORT_STRIDE)
            search->stride = SHORT_STRIDE;
        else if (status == PCRE2_ERROR_MATCHLIMIT)
            return tr_fail(error, TR_DATA, "the pattern backtracks past the match limit of %d steps: simplify it",
                           STEP_LIMIT);
        else if (status != PCRE2_ERROR_NOMATCH)
            return tr_fail(error, TR_DATA, "the pattern needs more than the limit of %d MiB on this text: simplify it",
                           STACK_LIMIT >> 20);
    }
    return 0;
}

tr_value tr_regex_search_group(const tr_regex_search *search, uint32_t group)
{
    tr_value part = {.state = TR_NULL};
    if (group < (uint32_t)search->bounds_count && search->bounds[2 * group] != PCRE2_UNSET)
        tr_return_slice(&part, search->text, search->bounds[2 * group], search->bounds[2 * group + 1]);
    return part;
}

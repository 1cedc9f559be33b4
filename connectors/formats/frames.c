#include "connectors/formats/frames.h"

enum {
    FRAME_COUNT = 16,
    LONGEST_OPENING = 64 << 10,
    LONGEST_ENDING = 2 << 10,
    LEARN_ONE_IN = 64, /* once all are taken, so that a stream with too many frames pays little */
};

typedef uint8_t byte_vector __attribute__((vector_size(16)));
typedef uint64_t word_vector __attribute__((vector_size(16)));

/* A message is its opening, then `{"before":...,"after":...`, then its ending. */
typedef struct {
    tr_arena arena;
    const char *opening;
    char *ending; /* that of the last message, which the nodes below point into */
    size_t opening_length, ending_length;
    uint8_t *varies; /* 0xff where the ending may have any digit */
    tr_debezium_members members;
    tr_event event;
} frame;

struct tr_frames {
    tr_json_reader *reader;
    frame items[FRAME_COUNT];
    size_t count, last;
    uint64_t offers;
};

tr_frames *tr_frames_new(tr_json_reader *reader)
{
    tr_frames *frames = tr_alloc(sizeof *frames);
    frames->reader = reader;
    return frames;
}

void tr_frames_free(tr_frames *frames)
{
    for (size_t i = 0; frames && i < FRAME_COUNT; i++)
        tr_arena_free(&frames->items[i].arena);
    free(frames);
}

static inline byte_vector load(const void *bytes)
{
    byte_vector vector;
    memcpy(&vector, bytes, sizeof vector);
    return vector;
}

/* From the end, where `op` is, since the frames of one table differ there. The first two pieces may overlap. */
static bool fits(const frame *self, const char *text, size_t length)
{
    if (length <= self->opening_length + self->ending_length)
        return false;
    const char *ending = text + length - self->ending_length;
    for (size_t at = self->ending_length; at;) {
        at = at > sizeof(byte_vector) ? at - sizeof(byte_vector) : 0;
        byte_vector bytes = load(ending + at), digits = (byte_vector)(bytes - '0' < 10);
        word_vector wrong = (word_vector)((bytes ^ load(self->ending + at)) & ~(digits & load(self->varies + at)));
        if (wrong[0] | wrong[1])
            return false;
    }
    return !self->opening_length || memcmp(text, self->opening, self->opening_length) == 0;
}

static frame *find(tr_frames *frames, const char *text, size_t length)
{
    for (size_t i = 0, at = frames->last; i < frames->count; i++, at = at + 1 < frames->count ? at + 1 : 0)
        if (fits(&frames->items[at], text, length))
            return &frames->items[frames->last = at];
    return NULL;
}

int tr_frames_read(tr_frames *frames, const char *text, size_t length, tr_arena *arena, tr_event *event,
                   tr_error *error)
{
    frame *self = find(frames, text, length);
    if (!self)
        return 0;
    /* If the rows make an object when a brace closes them, the ending goes on from them as it did from the others. */
    size_t size = length - self->opening_length - self->ending_length;
    char *copy = tr_arena_copy(arena, text + self->opening_length, size + 1);
    copy[size] = '}';
    const tr_json *rows;
    if (tr_json_read(frames->reader, copy, size + 1, arena, &rows, error) < 0 || !rows->count)
        return 0;
    tr_debezium_members members = self->members;
    TR_JSON_EACH (member, rows) {
        if (TR_KEY_IS(member, "before"))
            members.before = member;
        else if (TR_KEY_IS(member, "after"))
            members.after = member;
        else
            return 0;
    }
    memcpy(self->ending, text + length - self->ending_length, self->ending_length);
    *event = self->event;
    return tr_debezium_finish(&members, event, error) < 0 ? -1 : 1;
}

/* Where the rows that start a payload end, or NULL if the rest of the message cannot serve as an ending. */
static const char *find_ending(const tr_json *root, const tr_json *payload)
{
    const char *start = NULL, *end = root->text + root->length;
    const tr_json *node = payload + 1;
    for (; node < payload + payload->span && (TR_KEY_IS(node, "before") || TR_KEY_IS(node, "after"));
         node += node->span)
        start = node->kind == TR_JSON_STRING ? NULL : node->text + node->length;
    if (!start || !tr_json_get(payload, "op") || end - start < (ptrdiff_t)sizeof(byte_vector) ||
        end - start > LONGEST_ENDING || memmem(start, (size_t)(end - start), "\\u", 2))
        return NULL;
    /* A string with escapes is a copy, which new digits would not reach. Nothing reads Debezium's `sequence`. */
    for (; node < root + root->span; node++) {
        bool is_copy = (uintptr_t)node->text - (uintptr_t)start >= (uintptr_t)(end - start);
        if ((is_copy && !TR_KEY_IS(node, "sequence")) || TR_KEY_IS(node, "before") || TR_KEY_IS(node, "after"))
            return NULL;
    }
    return start;
}

/* Parses the message again in the frame's own memory, with a stand-in for its rows. */
static void fill(frame *self, const tr_json *root, const tr_json *payload, const char *ending)
{
    static const char stand_in[] = "{\"\":0";
    tr_arena_reset(&self->arena);
    self->opening_length = (size_t)(payload->text - root->text);
    self->ending_length = (size_t)(root->text + root->length - ending);
    TR_AUTO(tr_buffer) text = {0};
    tr_buffer_add(&text, root->text, self->opening_length);
    tr_buffer_add_string(&text, stand_in);
    tr_buffer_add(&text, ending, self->ending_length);

    const tr_json *kept;
    tr_error bad_schema; /* the reader passed over it, unchecked */
    if (tr_json_parse(text.data, text.length, &self->arena, &kept, &bad_schema) < 0) {
        self->ending_length = TR_MESSAGE_LIMIT; /* which no message fits */
        return;
    }
    self->opening = kept->text;
    self->ending = (char *)kept->text + kept->length - self->ending_length;
    self->event = (tr_event){.row_count = 1};
    tr_debezium_gather(tr_event_payload(kept, &self->event.description), &self->members, &self->event);
    /* A number's first digit stays, since it may not become 0. */
    self->varies = tr_arena_zeroed(&self->arena, self->ending_length);
    for (size_t i = 1; i < self->ending_length; i++)
        self->varies[i] = tr_is_digit(ending[i - 1]) && tr_is_digit(ending[i]) ? 0xff : 0;
}

void tr_frames_learn(tr_frames *frames, const tr_json *root)
{
    if (frames->count == FRAME_COUNT && ++frames->offers % LEARN_ONE_IN)
        return;
    const tr_json *payload = tr_event_payload(root, NULL);
    if (payload->kind != TR_JSON_OBJECT || payload->text - root->text > LONGEST_OPENING)
        return;
    const char *ending = find_ending(root, payload);
    if (!ending)
        return;
    frames->last = frames->count < FRAME_COUNT ? frames->count++ : frames->offers / LEARN_ONE_IN % FRAME_COUNT;
    fill(&frames->items[frames->last], root, payload, ending);
}

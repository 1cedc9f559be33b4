#include "core/base/arena.h"

#include "core/base/buffer.h"

/* Blocks double from the first size to the usual one, so that an arena which holds little costs little. */
enum { FIRST_BLOCK = 256, USUAL_BLOCK = 65536 };

struct tr_arena_block {
    tr_arena_block *next;
    size_t size;
    _Alignas(16) char bytes[];
};

static tr_arena_block *new_block(size_t size)
{
    tr_arena_block *block = tr_realloc(NULL, sizeof *block + size + TR_ARENA_PADDING);
    block->size = size;
    return block;
}

static tr_arena_block *take_spare(tr_arena *arena, size_t size)
{
    for (tr_arena_block **link = &arena->spare; *link; link = &(*link)->next) {
        tr_arena_block *block = *link;
        if (block->size >= size) {
            *link = block->next;
            return block;
        }
    }
    return NULL;
}

void *tr_arena_grow(tr_arena *arena, size_t size)
{
    tr_arena_block *block = take_spare(arena, size);
    if (!block) {
        size_t step = FIRST_BLOCK;
        while (step < USUAL_BLOCK && (step <= arena->size || step < size))
            step *= 2;
        block = new_block(TR_MAX(step, size));
    }
    block->next = arena->blocks;
    arena->blocks = block;
    arena->size += block->size;
    if (!arena->next || block->size - size > (size_t)(arena->end - arena->next)) {
        arena->next = block->bytes + size;
        arena->end = block->bytes + block->size;
    }
    return block->bytes;
}

char *tr_arena_string(tr_arena *arena, const char *text)
{
    return text ? tr_arena_copy(arena, text, strlen(text)) : NULL;
}

char *tr_arena_format(tr_arena *arena, const char *format, ...)
{
    TR_AUTO(tr_buffer) text = {0};
    va_list arguments;
    va_start(arguments, format);
    tr_buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    return tr_arena_copy(arena, text.data, text.length);
}

void tr_arena_reset(tr_arena *arena)
{
    while (arena->blocks) {
        tr_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        if (block->size > USUAL_BLOCK) {
            free(block);
        } else {
            block->next = arena->spare;
            arena->spare = block;
        }
    }
    *arena = (tr_arena){.spare = arena->spare};
}

void tr_arena_free(tr_arena *arena)
{
    tr_arena_reset(arena);
    while (arena->spare) {
        tr_arena_block *block = arena->spare;
        arena->spare = block->next;
        free(block);
    }
}

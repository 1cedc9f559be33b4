/* Reading the log: its packets, its files, and the place that they bring the session to. */
#include <mysqld_error.h>
#include <time.h>

#include "connectors/mysql/source/session.h"

enum { EVENT_PACKET = 0, BEHIND_S = 2, PATIENCE_MS = 20, QUIET_BYTES = 1 << 20 };

static int take_rotation(tr_my_session *session, const tr_my_event *event, tr_error *error)
{
    tr_my_cursor *cursor = &session->cursor;
    tr_my_bytes name = event->body;
    uint64_t offset = tr_my_little(&name, 8);
    if (name.overrun || tr_my_left(&name) >= sizeof cursor->file)
        return tr_my_malformed("rotation", error);
    if (session->transaction.open)
        return tr_fail(error, TR_DATA, "the file %s of the binary log ends inside a transaction", cursor->file);
    *(char *)mempcpy(cursor->file, name.at, tr_my_left(&name)) = 0;
    cursor->at = (tr_my_point){tr_my_file_number(cursor->file), offset};
    cursor->born = 0;
    return 0;
}

/* A transaction is never split between files, so one may pass 4 GiB, and the offsets in its events wrap around. */
static void advance(tr_my_cursor *cursor, uint32_t end)
{
    uint32_t ahead = end - (uint32_t)cursor->at.offset;
    if (end && (ahead <= INT32_MAX || end > cursor->at.offset))
        cursor->at.offset += ahead;
}

static uint64_t hash_of(tr_bytes raw)
{
    return tr_hash(raw.data, raw.length, 0) >> 1;
}

/* A log that was reset has files of the same names, and soon of the same lengths. */
static int check_file(tr_my_session *session, const tr_my_event *event, tr_bytes raw, tr_error *error)
{
    const tr_my_place *place = &session->place;
    const tr_my_cursor *cursor = &session->cursor;
    if (!tr_same(cursor->file, place->file) || event->type == TR_MY_HEARTBEAT || event->type == TR_MY_ROTATE)
        return 0;
    bool differs = event->type == TR_MY_FORMAT
                       ? place->born && place->born != event->time
                       : cursor->replaying && event->end && place->anchor && cursor->event_start <= place->anchor &&
                             place->anchor < cursor->at.offset && hash_of(raw) != place->anchor_hash;
    return differs ? tr_my_refuse_log(session,
                                      "the file has other events now, so the log was reset or this is another server",
                                      error)
                   : 0;
}

/* Between transactions. `ending` is the event that ended one, or empty. */
static void move_place(tr_my_session *session, tr_bytes ending)
{
    tr_my_place *place = &session->place;
    tr_my_cursor *cursor = &session->cursor;
    if (TR_UNLIKELY(cursor->replaying)) {
        cursor->replaying = tr_my_before(cursor->at, tr_my_place_point(place));
        return;
    }
    if (TR_UNLIKELY(tr_my_before(cursor->at, cursor->settled) || !cursor->born))
        return;
    if (TR_UNLIKELY(place->born != cursor->born || !tr_same(place->file, cursor->file))) {
        strcpy(place->file, cursor->file); /* NOLINT: they are of one size */
        place->born = cursor->born;
        place->offset = place->anchor = place->anchor_hash = 0;
    }
    if (ending.length) {
        place->anchor = cursor->at.offset - ending.length;
        place->anchor_hash = hash_of(ending);
    }
    session->place_moved |= place->offset != cursor->at.offset;
    place->offset = cursor->at.offset;
}

static int read_event(tr_my_session *session, tr_my_event *event, tr_bytes *raw, tr_error *error)
{
    tr_my_cursor *cursor = &session->cursor;
    tr_bytes packet;
    if (TR_UNLIKELY(tr_my_read_packet(&session->stream, &packet, error) < 0)) {
        if (session->stream.interruption && error->kind != TR_RETRY)
            return -1;
        if (tr_my_code(&session->stream) != ER_MASTER_FATAL_ERROR_READING_BINLOG || cursor->flowing)
            return tr_wrap(error, "reading the binary log");
        tr_wrap(error, "it was purged, or the log is another one; the server says");
        return tr_my_refuse_log(session, error->message, error);
    }
    if (TR_UNLIKELY(!packet.length || *(const uint8_t *)packet.data != EVENT_PACKET))
        return tr_fail(error, TR_RETRY, "the server ended the stream of its binary log");
    *raw = (tr_bytes){(const char *)packet.data + 1, packet.length - 1};
    if (TR_UNLIKELY(tr_my_event_read(*raw, &cursor->checksummed, event, error) < 0))
        return cursor->flowing ? -1 : tr_my_refuse_log(session, "no event starts there", error);
    return 0;
}

static bool names_file(const tr_my_event *event, const char *file)
{
    return tr_my_left(&event->body) == strlen(file) && !memcmp(event->body.at, file, strlen(file));
}

int tr_my_step(tr_my_session *session, tr_error *error)
{
    tr_my_cursor *cursor = &session->cursor;
    tr_my_event event;
    tr_bytes raw;
    TR_TRY(read_event(session, &event, &raw, error));
    cursor->event_start = cursor->at.offset;
    if (event.type != TR_MY_HEARTBEAT || names_file(&event, cursor->file))
        advance(cursor, event.end);
    if (TR_UNLIKELY(cursor->replaying || event.type == TR_MY_FORMAT))
        TR_TRY(check_file(session, &event, raw, error));
    /* A long transaction that sends nothing must not cost the daemon its lock. */
    if (TR_UNLIKELY(cursor->at.offset / QUIET_BYTES != cursor->event_start / QUIET_BYTES))
        TR_TRY(tr_my_keep_alive(session, error));
    int ended = 0;
    if (event.type == TR_MY_ROTATE) {
        TR_TRY(take_rotation(session, &event, error));
    } else if (event.type == TR_MY_FORMAT) {
        cursor->born = event.time;
    } else if (event.type != TR_MY_HEARTBEAT) {
        cursor->flowing = true;
        TR_TRY(ended = tr_my_take_event(session, &event, error));
    }
    if (session->transaction.open)
        return 0;
    move_place(session, ended ? raw : (tr_bytes){0});
    if (!ended)
        return 0;
    /* In a backlog, a pause of the server's is no reason to send a batch that is not full. */
    session->stream.idle_ms = time(NULL) - event.time > BEHIND_S ? PATIENCE_MS : 0;
    if (TR_UNLIKELY(session->orders_due))
        TR_TRY(tr_my_obey_all(session, error));
    /* A batch that ends inside a transaction cannot be committed, so one is cut here rather than shortly after. */
    const tr_batch *batch = session->feed->batch;
    bool nearly_full = batch->changes.count >= TR_BATCH_CHANGES * 3 / 4 || batch->arena.size >= TR_BATCH_BYTES * 3 / 4;
    return nearly_full || session->owes_boundary ? tr_my_send(session, false, error) : 0;
}

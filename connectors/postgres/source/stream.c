/* Reading the slot. */
#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "connectors/postgres/source/session.h"

enum {
    /* A sender whose reader takes each message at once spends half its time in the network stack. Left alone for this
     * long, its writes merge. That is worth it only when the changes are much older than the pause. */
    REST_MS = 40,
    BEHIND_US = 200000,
    SHORT_READ_BYTES = 8192,
    SHORT_READS = 4,
    /* The kernel doubles this, to its own first size. Less would be under two of loopback's segments, and the sender
     * would now and then stall until its 200 ms probe. */
    LOCAL_WINDOW_BYTES = 64 << 10,
    /* Idle WAL that is worth a commit before the next heartbeat. */
    IDLE_BYTES = 16 << 20,
    UNSEEN_LIMIT = 1 << 16,
};

static void advance(tr_pg_session *session, uint64_t lsn)
{
    session->cursor.place.lsn = TR_MAX(session->cursor.place.lsn, lsn);
    if (session->cursor.place.commit < session->cursor.place.lsn)
        session->cursor.place.commit = session->cursor.place.changes = session->cursor.place.messages = 0;
}

static void begin_transaction(tr_pg_session *session, const tr_pgoutput_message *message)
{
    advance(session, message->lsn);
    session->transaction.open = true;
    session->transaction.shared = NULL;
    session->transaction.provenance = (tr_provenance){.time_us = message->committed_us,
                                                      .transaction = message->xid,
                                                      .commit_lsn = message->lsn,
                                                      .previous_lsn = session->cursor.last_commit,
                                                      .connector = "postgresql"};
    if (!tr_pg_visibility_sees(&session->catalog.snapshot, message->xid))
        TR_PUSH(session->cursor.unseen, message->xid);
}

/* A batch that ends inside a transaction cannot be committed, so one is cut here rather than shortly after. */
static int end_transaction(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error)
{
    const tr_batch *batch = session->feed->batch;
    if (session->transaction.concerns)
        session->cursor.last_change = message->lsn;
    session->sent.torn |= session->transaction.lost_table && session->transaction.emitted;
    session->transaction.lost_table = false;
    session->transaction.open = session->transaction.concerns = session->transaction.emitted = false;
    session->transaction.changes = session->transaction.messages = 0;
    session->cursor.last_commit = message->lsn;
    advance(session, message->lsn);
    bool nearly_full = batch->changes.count >= TR_BATCH_CHANGES * 3 / 4 || batch->arena.size >= TR_BATCH_BYTES * 3 / 4;
    bool owed =
        session->sent.owes_boundary && !session->sent.torn && session->cursor.place.lsn >= session->sent.hold_until;
    return nearly_full || owed ? tr_pg_send(session, error) : 0;
}

static int take_change(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error)
{
    uint64_t commit = session->transaction.provenance.commit_lsn,
             number = ++session->transaction.changes - session->transaction.messages;
    if (TR_UNLIKELY(!session->transaction.open))
        return tr_fail(error, TR_DATA, "the server sent a change outside a transaction");
    if (session->cursor.place.commit == commit && number <= session->cursor.place.changes)
        return 0;
    TR_TRY((message->kind == TR_PGOUTPUT_TRUNCATE ? tr_pg_take_truncate : tr_pg_take_row)(session, message, error));
    session->cursor.place.commit = commit;
    session->cursor.place.changes = number;
    return tr_batch_full(session->feed->batch) ? tr_pg_send(session, error) : 0;
}

/* One that is not transactional stands alone between transactions, and the stream can begin again at its end. */
static int take_logical_message(tr_pg_session *session, const tr_pgoutput_message *message, tr_error *error)
{
    tr_pg_streamed_transaction *transaction = &session->transaction;
    tr_pg_place *place = &session->cursor.place;
    if (message->transactional != transaction->open)
        return tr_fail(error, TR_DATA, "the server sent a logical message out of its place");
    if (!message->transactional) {
        transaction->shared = NULL;
        transaction->provenance =
            (tr_provenance){.time_us = message->sent_us, .commit_lsn = message->lsn, .connector = "postgresql"};
        TR_TRY(tr_pg_take_logical_message(session, message, error));
        transaction->emitted = false;
        advance(session, message->lsn);
    } else {
        transaction->changes++;
        transaction->messages++;
        if (place->commit == transaction->provenance.commit_lsn && transaction->messages <= place->messages)
            return 0;
        TR_TRY(tr_pg_take_logical_message(session, message, error));
        place->commit = transaction->provenance.commit_lsn;
        place->messages = transaction->messages;
    }
    return tr_batch_full(session->feed->batch) ? tr_pg_send(session, error) : 0;
}

static int take_message(tr_pg_reader *self, const char *data, size_t length, tr_error *error)
{
    tr_pg_session *session = self->session;
    tr_pgoutput_message message;
    TR_TRY(tr_pgoutput_decode(data, length, &message, error));
    switch (message.kind) {
    case TR_PGOUTPUT_KEEPALIVE:
        if (!session->transaction.open) {
            self->behind = false;
            advance(session, message.lsn);
        }
        return message.reply ? tr_pg_send_status(session, session->feed->durable(session->feed), false, error) : 0;
    case TR_PGOUTPUT_BEGIN:
        self->behind = message.sent_us - message.committed_us > BEHIND_US;
        begin_transaction(session, &message);
        return 0;
    case TR_PGOUTPUT_COMMIT:
        return end_transaction(session, &message, error);
    case TR_PGOUTPUT_RELATION:
        return tr_pg_take_relation(session, &message, error);
    case TR_PGOUTPUT_MESSAGE:
        return take_logical_message(session, &message, error);
    case TR_PGOUTPUT_OTHER:
        return 0;
    default:
        return take_change(session, &message, error);
    }
}

/* A place with no changes before it is worth a commit only now and then. */
static int send_if_worthwhile(tr_pg_session *session, int64_t now, tr_error *error)
{
    const tr_batch *batch = session->feed->batch;
    bool due = now - session->sent.at_ms >= session->settings->heartbeat_ms ||
               session->cursor.place.lsn - session->sent.place.lsn >= IDLE_BYTES;
    return batch->changes.count || batch->checkpoint.count || session->sent.owes_boundary || due
               ? tr_pg_send(session, error)
               : 0;
}

/* Writes merge only once the window is full, and the kernel would grow it to megabytes. A fixed one would limit a
 * connection with any delay, so this is for a server on the same machine. */
void tr_pg_fix_window(const tr_pg *stream)
{
    struct sockaddr_in6 here = {0}, there = {0};
    socklen_t here_size = sizeof here, there_size = sizeof there;
    int fd = PQsocket(stream->raw), size = LOCAL_WINDOW_BYTES;
    if (getsockname(fd, (struct sockaddr *)&here, &here_size) < 0 ||
        getpeername(fd, (struct sockaddr *)&there, &there_size) < 0)
        return;
    /* The port is at the same place in both families. */
    here.sin6_port = there.sin6_port = 0;
    if (here.sin6_family != AF_UNIX && memcmp(&here, &there, sizeof here) == 0)
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size);
}

/* Whether the reader has taken all that the server had, and it now writes message by message. An empty socket or one
 * short read does not show that, and to rest after each full window would throttle the stream. */
static bool is_trickling(tr_pg_reader *self)
{
    int fd = PQsocket(self->session->stream.raw), waiting = 0;
    if (ioctl(fd, FIONREAD, &waiting) == 0 && !waiting && tr_readable(fd, REST_MS))
        ioctl(fd, FIONREAD, &waiting);
    self->short_reads = waiting && waiting < SHORT_READ_BYTES ? (self->short_reads + 1) % SHORT_READS : 0;
    return self->short_reads == SHORT_READS - 1;
}

static int wait_for_messages(tr_pg_reader *self, tr_error *error)
{
    enum { BUSY_WAIT_MS = 100, IDLE_WAIT_MS = 500 };
    tr_pg_session *session = self->session;
    bool rests = self->behind && is_trickling(self);
    int heard = rests ? 0 : tr_pg_wait(&session->stream, 0, error);
    TR_TRY(heard);
    int64_t now = tr_monotonic_ms();
    if (!session->transaction.changes && (!heard || now - session->sent.at_ms >= IDLE_WAIT_MS))
        TR_TRY(send_if_worthwhile(session, now, error));
    /* On a quiet source, the stream has had its turn at once. */
    bool slice_is_due = !session->transaction.changes && session->copying.next_slice &&
                        session->review.next_due == session->copying.next_slice &&
                        session->cursor.place.lsn >= session->copying.next_slice;
    if (heard) {
        self->silent_ms = 0;
    } else if (!slice_is_due) {
        if (rests)
            poll(NULL, 0, REST_MS);
        if (self->silent_ms >= session->settings->silence_ms / 4)
            TR_TRY(tr_pg_send_status(session, session->feed->durable(session->feed), true, error));
        int timeout_ms = session->sent.place.lsn > session->feedback.confirmed ? BUSY_WAIT_MS : IDLE_WAIT_MS;
        TR_TRY(tr_pg_listen(session, &session->stream, timeout_ms, &self->silent_ms, error));
    }
    self->review_due = now >= session->review.due_ms || session->cursor.unseen.count > UNSEEN_LIMIT ||
                       session->review.generation != session->catalog.generation;
    if (tr_pg_slot_move_is_due(session))
        TR_TRY(tr_pg_restart_stream(session, error));
    return tr_pg_keep_alive(session, error);
}

int tr_pg_stream_step(tr_pg_reader *self, tr_error *error)
{
    tr_pg_session *session = self->session;
    char *data;
    int length = PQgetCopyData(session->stream.raw, &data, 1);
    if (length > 0) {
        int status = take_message(self, data, (size_t)length, error);
        PQfreemem(data);
        return status;
    }
    if (length == 0)
        return wait_for_messages(self, error);
    session->feedback.streaming = false;
    if (length < -1)
        return tr_pg_fail(&session->stream, NULL, error);
    if (tr_pg_finish(&session->stream, NULL, error) == 0)
        tr_fail(error, TR_RETRY, "the server ended the stream");
    return tr_wrap(error, "reading the slot %s", session->settings->slot);
}

int tr_pg_stream_visible(tr_pg_session *session, uint64_t lsn, tr_error *error)
{
    tr_pg_reader self = {session};
    const tr_provenance *next = &session->transaction.provenance;
    while (session->transaction.changes ||
           (session->cursor.place.lsn < lsn &&
            (!session->transaction.open ||
             tr_pg_visibility_sees(&session->catalog.snapshot, (uint32_t)next->transaction))))
        TR_TRY(tr_pg_stream_step(&self, error));
    return 0;
}

void tr_pg_end_stream(tr_pg_session *session, uint64_t durable)
{
    enum { PATIENCE_MS = 1000 };
    tr_pg *stream = &session->stream;
    tr_error ignored;
    stream->stop_fd = -1;
    stream->timeout_ms = PATIENCE_MS;
    if (tr_pg_send_status(session, durable, false, &ignored) < 0 || tr_pg_copy_end(stream, &ignored) < 0)
        return;
    char *data;
    size_t length;
    for (int64_t deadline = tr_monotonic_ms() + PATIENCE_MS;
         tr_monotonic_ms() < deadline &&
         tr_pg_copy_read(stream, PATIENCE_MS, &data, &length, &ignored) == TR_PG_COPY_ROW;)
        PQfreemem(data);
    tr_pg_move_slot_at_end(session);
}

#include "udf/hosts/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/log.h"
#include "core/base/scope.h"
#include "core/base/secret.h"

enum {
    GRACE_MS = 3000, /* for a batch to finish after a stop, and for a worker to exit */
    LOOK_MS = 100,   /* between looks at the progress */
    PIPE_BYTES = 1 << 20,
    LINE_BYTES = 8192,
    SHOWN_BYTES = 3000, /* of a line */
};

/* The worker's descriptors are these plus 3, bar the output. */
typedef enum { REQUESTS, REPLIES, PROGRESS, LIFELINE, OUTPUT, CHANNELS } channel;

struct tr_process {
    const char *label;
    pid_t pid; /* 0 once it is reaped */
    int status;
    bool replied;
    int ours[CHANNELS], theirs[CHANNELS];
    _Atomic uint64_t *progress;

    pthread_t relay;
    bool relaying;
    int relay_end_fd;
    char last_line[300]; /* the relay's, until it is joined */
};

static void close_fd(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void log_line(tr_process *self, char *line, size_t length)
{
    if (!length)
        return;
    line[length] = 0;
    /* Secrets are masked before the line is cut, since part of one would not be. */
    TR_AUTO(tr_buffer) masked = {0};
    tr_secret_mask(&masked, line);
    tr_log(TR_LOG_INFO, "%s: %.*s%s", self->label, SHOWN_BYTES, tr_buffer_string(&masked),
           masked.length > SHOWN_BYTES ? "..." : "");
    snprintf(self->last_line, sizeof self->last_line, "%s", masked.data);
}

/* Logs the worker's output line by line, until it ends or nothing more is waiting after the worker did. */
static void *relay_output(void *argument)
{
    tr_process *self = argument;
    struct pollfd waits[] = {{self->ours[OUTPUT], POLLIN}, {self->relay_end_fd, POLLIN}};
    char chunk[LINE_BYTES], line[LINE_BYTES + 1];
    size_t held = 0, after_end = 0;
    while (after_end < PIPE_BYTES) {
        if (poll(waits, TR_COUNT(waits), -1) < 0)
            continue;
        ssize_t got = waits[0].revents ? read(self->ours[OUTPUT], chunk, sizeof chunk) : 0;
        if (got <= 0)
            break;
        after_end += waits[1].revents ? (size_t)got : 0;
        for (ssize_t i = 0; i < got; i++) {
            if (chunk[i] == '\n') {
                log_line(self, line, held);
                held = 0;
            } else if (held < LINE_BYTES) {
                line[held++] = chunk[i] ? chunk[i] : '?';
            }
        }
    }
    log_line(self, line, held);
    return NULL;
}

/* Moves a descriptor clear of the numbers that the worker's are about to take. */
static int lifted(int fd)
{
    int high = fcntl(fd, F_DUPFD_CLOEXEC, 3 + CHANNELS);
    close(fd);
    return high;
}

static int open_channels(tr_process *self)
{
    for (channel i = 0; i < CHANNELS; i++) {
        int ends[2];
        bool we_read = i == REPLIES || i == OUTPUT;
        if (i == PROGRESS) {
            TR_TRY(ends[0] = memfd_create("tailrace-progress", MFD_CLOEXEC));
        } else {
            TR_TRY(pipe2(ends, O_CLOEXEC));
            self->ours[i] = ends[!we_read];
        }
        TR_TRY(self->theirs[i] = lifted(ends[we_read]));
    }
    for (channel i = REQUESTS; i <= REPLIES; i++) {
        TR_TRY(fcntl(self->ours[i], F_SETFL, O_NONBLOCK));
        (void)fcntl(self->ours[i], F_SETPIPE_SZ, PIPE_BYTES); /* a smaller pipe is only slower */
    }
    TR_TRY(self->relay_end_fd = eventfd(0, EFD_CLOEXEC));
    TR_TRY(ftruncate(self->theirs[PROGRESS], sizeof *self->progress));
    void *memory = mmap(NULL, sizeof *self->progress, PROT_READ | PROT_WRITE, MAP_SHARED, self->theirs[PROGRESS], 0);
    self->progress = memory == MAP_FAILED ? NULL : memory;
    return self->progress ? 0 : -1;
}

/* The daemon's, with one locale: results then do not depend on who started it, and a JVM can open any file name. */
static char **worker_environment(void)
{
    TR_LIST(char *) variables = {0};
    for (char **variable = environ; *variable; variable++)
        if (!tr_starts_with(*variable, "LC_ALL="))
            TR_PUSH(variables, *variable);
    TR_PUSH(variables, "LC_ALL=C.UTF-8");
    TR_PUSH(variables, NULL);
    return variables.items;
}

/* In a process group of its own, the worker misses a terminal's Ctrl-C, and so can finish its batch. */
static int spawn(tr_process *self, const char *const *command, tr_descriptors files)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, self->theirs[OUTPUT], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, self->theirs[OUTPUT], STDERR_FILENO);
    for (channel i = 0; i < OUTPUT; i++)
        posix_spawn_file_actions_adddup2(&actions, self->theirs[i], 3 + (int)i);
    for (size_t i = 0; i < files.count; i++)
        posix_spawn_file_actions_adddup2(&actions, files.items[i], TR_PROCESS_FIRST_FILE + (int)i);
    posix_spawn_file_actions_addclosefrom_np(&actions, TR_PROCESS_FIRST_FILE + (int)files.count);

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    pid_t pid;
    char **environment = worker_environment();
    int failure = posix_spawnp(&pid, command[0], &actions, &attributes, (char *const *)command, environment);
    free(environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    self->pid = failure ? 0 : pid;
    errno = failure;
    return failure ? -1 : 0;
}

/* Unlike PR_SET_PDEATHSIG, this does not depend on the thread that started the worker, and reaches its children. */
static int arm_lifeline(const tr_process *self)
{
    TR_TRY(fcntl(self->theirs[LIFELINE], F_SETOWN, -self->pid));
    TR_TRY(fcntl(self->theirs[LIFELINE], F_SETSIG, SIGKILL));
    return fcntl(self->theirs[LIFELINE], F_SETFL, O_ASYNC);
}

static int start_relay(tr_process *self)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = tr_thread_start(&self->relay, relay_output, self);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    self->relaying = !failure;
    errno = failure;
    return failure ? -1 : 0;
}

int tr_process_start(const char *const *command, tr_descriptors files, const char *label, tr_process **process,
                     tr_error *error)
{
    tr_process *self = tr_alloc(sizeof *self);
    *self = (tr_process){.label = label, .relay_end_fd = -1};
    for (channel i = 0; i < CHANNELS; i++)
        self->ours[i] = self->theirs[i] = -1;
    if (open_channels(self) < 0 || spawn(self, command, files) < 0 || arm_lifeline(self) < 0 || start_relay(self) < 0) {
        int cause = errno;
        tr_fail_errno(error, "cannot start %s", command[0]);
        tr_process_free(self);
        errno = cause;
        return -1;
    }
    /* The reading end of the requests stays open here, so that writing to a dead worker raises no SIGPIPE. */
    for (channel i = REPLIES; i < CHANNELS; i++)
        close_fd(&self->theirs[i]);
    *process = self;
    return 0;
}

/* Leaves it unreaped, so that its number cannot go to another process group. */
static bool has_exited(const tr_process *self)
{
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)self->pid, &info, WEXITED | WNOHANG | WNOWAIT) < 0 || info.si_pid;
}

static void end(tr_process *self, int64_t grace_ms)
{
    if (self->pid) {
        for (int64_t until = tr_monotonic_ms() + grace_ms; tr_monotonic_ms() < until && !has_exited(self);)
            poll(NULL, 0, 2);
        kill(-self->pid, SIGKILL);
        kill(self->pid, SIGKILL);
        while (waitpid(self->pid, &self->status, 0) < 0 && errno == EINTR)
            continue;
        self->pid = 0;
    }
    if (self->relaying) {
        eventfd_write(self->relay_end_fd, 1);
        pthread_join(self->relay, NULL);
        self->relaying = false;
    }
}

void tr_process_free(tr_process *self)
{
    if (!self)
        return;
    close_fd(&self->ours[REQUESTS]);
    end(self, GRACE_MS);
    for (channel i = 0; i < CHANNELS; i++) {
        close_fd(&self->ours[i]);
        close_fd(&self->theirs[i]);
    }
    close_fd(&self->relay_end_fd);
    if (self->progress)
        munmap((void *)self->progress, sizeof *self->progress);
    free(self);
}

bool tr_process_has_replied(const tr_process *self)
{
    return self->replied;
}

static int died(tr_process *self, tr_error *error)
{
    end(self, GRACE_MS);
    if (WIFSIGNALED(self->status))
        return tr_fail(error, TR_RETRY, "was killed by signal %d (%s)", WTERMSIG(self->status),
                       sigdescr_np(WTERMSIG(self->status)) ? sigdescr_np(WTERMSIG(self->status)) : "real-time");
    /* A runtime that cannot start says why. Later on, the last line may be any function's, from long before. */
    if (!self->replied && self->last_line[0])
        return tr_fail(error, TR_RETRY, "exited with code %d after printing: %s", WEXITSTATUS(self->status),
                       self->last_line);
    return tr_fail(error, TR_RETRY, "exited with code %d", WEXITSTATUS(self->status));
}

typedef struct {
    const tr_process_wait *limits;
    uint64_t progress;
    int64_t idle_ms;
    int64_t stop_at_ms; /* 0 until a stop is asked for */
} watch;

static int await(tr_process *self, struct pollfd ready, watch *state, tr_error *error)
{
    for (;;) {
        struct pollfd waits[] = {ready, {state->stop_at_ms ? -1 : state->limits->stop_fd, POLLIN}};
        int events = poll(waits, TR_COUNT(waits), LOOK_MS);
        if (waits[0].revents)
            return 0;
        if (waits[1].revents)
            state->stop_at_ms = tr_monotonic_ms() + GRACE_MS;
        if (events)
            continue;
        if (has_exited(self))
            return died(self, error);
        if (state->stop_at_ms && tr_monotonic_ms() >= state->stop_at_ms)
            return tr_fail(error, TR_STOPPED, "stopped");
        /* Looks are counted rather than timed, so that a machine that was paused is not taken for a hung worker. */
        uint64_t progress = atomic_load_explicit(self->progress, memory_order_relaxed);
        state->idle_ms = progress == state->progress ? state->idle_ms + LOOK_MS : 0;
        state->progress = progress;
        if (state->idle_ms >= state->limits->patience_ms)
            return tr_fail(error, TR_RETRY, "made no progress for %g s (see worker.timeout)",
                           (double)state->limits->patience_ms / 1000);
    }
}

static int transfer(tr_process *self, channel which, void *bytes, size_t length, watch *state, tr_error *error)
{
    int fd = self->ours[which];
    for (char *next = bytes; length;) {
        ssize_t moved = which == REQUESTS ? write(fd, next, length) : read(fd, next, length);
        if (moved > 0) {
            next += moved;
            length -= (size_t)moved;
        } else if (moved < 0 && (errno == EAGAIN || errno == EINTR)) {
            TR_TRY(await(self, (struct pollfd){fd, which == REQUESTS ? POLLOUT : POLLIN}, state, error));
        } else {
            return died(self, error);
        }
    }
    return 0;
}

static int converse(tr_process *self, tr_buffer *request, watch *state, tr_wire_reader *reply, tr_error *error)
{
    uint32_t length = (uint32_t)(request->length - sizeof length);
    memcpy(request->data, &length, sizeof length);
    TR_TRY(transfer(self, REQUESTS, request->data, request->length, state, error));
    TR_TRY(transfer(self, REPLIES, &length, sizeof length, state, error));
    if (length > TR_FRAME_LIMIT)
        return tr_fail(error, TR_RETRY, "sent a reply of more than 1 GiB");
    char *bytes = tr_arena_take(reply->arena, length);
    *reply = (tr_wire_reader){bytes, bytes + length, reply->arena};
    return transfer(self, REPLIES, bytes, length, state, error);
}

int tr_process_exchange(tr_process *self, tr_buffer *request, tr_process_wait *wait, tr_wire_reader *reply,
                        tr_error *error)
{
    watch state = {wait, .progress = UINT64_MAX};
    atomic_store_explicit(self->progress, state.progress, memory_order_relaxed);
    if (converse(self, request, &state, reply, error) == 0) {
        self->replied = true;
        return 0;
    }
    end(self, 0);
    memcpy(&wait->input, (void *)self->progress, sizeof wait->input);
    return -1;
}

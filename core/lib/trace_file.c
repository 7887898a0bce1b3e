#include "trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <tm/kit/text.h>

// The first event lets every other start with a comma.
static const char opening[] = "[\n{\"ph\":\"M\",\"name\":\"trace_format\",\"pid\":0,\"args\":{\"tm\":1}}";
static const char closing[] = "\n]\n";
enum { CLOSING_BYTES = sizeof closing - 1, EVENT_BYTES = 6 * sizeof(tm_slice) + 256 };

struct tm_trace_file {
    int descriptor;
};

// flock keeps processes apart, and this the threads that share a descriptor.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool write_at(int descriptor, const char *text, size_t bytes, off_t place) {
    while (bytes) {
        const ssize_t written = TEMP_FAILURE_RETRY(pwrite(descriptor, text, bytes, place));
        if (written <= 0) return false;
        text += written, place += written, bytes -= (size_t)written;
    }
    return true;
}

static bool append_locked(int descriptor, const char *events, size_t bytes) {
    off_t place = lseek(descriptor, 0, SEEK_END) - CLOSING_BYTES;
    if (place < 0) {
        place = sizeof opening - 1;
        if (!write_at(descriptor, opening, (size_t)place, 0)) return false;
    }
    if (write_at(descriptor, events, bytes, place) &&
        write_at(descriptor, closing, CLOSING_BYTES, place + (off_t)bytes))
        return true;
    const int cause = errno;
    if (ftruncate(descriptor, place + CLOSING_BYTES) == 0)
        (void)write_at(descriptor, closing, CLOSING_BYTES, place);
    errno = cause;
    return false;
}

static void lock_file(const tm_trace_file *file) {
    pthread_mutex_lock(&lock);
    (void)TEMP_FAILURE_RETRY(flock(file->descriptor, LOCK_EX)); // some file systems have no locks
}

// `written` is false if what was done under the lock failed, with the cause in errno.
static tm_status unlock_file(const tm_trace_file *file, bool written) {
    const int cause = errno;
    (void)flock(file->descriptor, LOCK_UN);
    pthread_mutex_unlock(&lock);
    return written ? TM_OK : TM_INVALID("the file cannot be written: %s", strerror(cause));
}

static tm_status append(const tm_trace_file *file, const char *events, size_t bytes) {
    lock_file(file);
    return unlock_file(file, append_locked(file->descriptor, events, bytes));
}

static tm_status start(const tm_trace_file *file, const char *path) {
    static char started[PATH_MAX];
    struct stat status;
    if (fstat(file->descriptor, &status) || !S_ISREG(status.st_mode))
        return TM_INVALID("it is not an ordinary file");
    lock_file(file);
    const bool first = strcmp(started, path) != 0;
    (void)snprintf(started, sizeof started, "%s", path);
    return unlock_file(file, (!first || ftruncate(file->descriptor, 0) == 0) &&
                                 append_locked(file->descriptor, "", 0));
}

tm_status tm_trace_file_open(const char *path, tm_trace_file **out_file) {
    tm_trace_file *file = malloc(sizeof *file);
    if (!file) return TM_NO_HOST_MEMORY();
    // Without O_NONBLOCK, a named pipe would wait for a reader.
    file->descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666);
    const tm_status status =
        file->descriptor < 0 ? TM_INVALID("the file cannot be opened: %s", strerror(errno)) : start(file, path);
    if (status == TM_OK)
        *out_file = file;
    else
        tm_trace_file_close(file);
    return status;
}

void tm_trace_file_close(tm_trace_file *file) {
    if (file && file->descriptor >= 0) close(file->descriptor);
    free(file);
}

// Takes at most 6 bytes for each of the text's.
static char *put_text(char *to, const char *key, const char *text) {
    to += sprintf(to, "\"%s\":\"", key);
    while (*text) {
        const size_t length = tm_utf8_length(text);
        const bool special = (unsigned char)*text < ' ' || *text == '"' || *text == '\\';
        if (length && !special)
            to = mempcpy(to, text, length);
        else
            to += sprintf(to, "\\u%04x", length ? *text : 0xfffd);
        text += length ? length : 1;
    }
    return stpcpy(to, "\"");
}

static char *put_start(char *to, char phase, uint32_t track, const char *name) {
    to += sprintf(to, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%u,", phase, getpid(), track);
    return put_text(to, "name", name);
}

// %f would follow the host's locale.
static char *put_microseconds(char *to, const char *key, int64_t nanoseconds) {
    return to + sprintf(to, ",\"%s\":%" PRId64 ".%03" PRId64, key, nanoseconds / 1000, nanoseconds % 1000);
}

static char *put_slice(char *to, uint32_t track, const tm_slice *slice) {
    to = put_text(stpcpy(put_start(to, 'X', track, slice->name), ","), "cat", slice->category);
    to = put_microseconds(put_microseconds(to, "ts", slice->begin), "dur", slice->end - slice->begin);
    to = stpcpy(to, ",\"args\":{");
    if (slice->bytes) to += sprintf(to, "\"bytes\":%" PRIu64, slice->bytes);
    if (*slice->detail) to = put_text(to, "operands", slice->detail);
    if (*slice->label) to = put_text(stpcpy(to, *slice->detail ? "," : ""), "label", slice->label);
    return stpcpy(to, "}}");
}

tm_status tm_trace_file_name_track(tm_trace_file *file, uint32_t track, const char *name) {
    char text[EVENT_BYTES], bounded[sizeof(tm_slice)];
    (void)snprintf(bounded, sizeof bounded, "%s", name);
    char *end = stpcpy(put_start(text, 'M', track, "thread_name"), ",\"args\":{");
    end = stpcpy(put_text(end, "name", bounded), "}}");
    return append(file, text, (size_t)(end - text));
}

tm_status tm_trace_file_add(tm_trace_file *file, uint32_t track, const tm_slice *slices, size_t count) {
    enum { BATCH = 64 };
    char *text = malloc((size_t)BATCH * EVENT_BYTES);
    tm_status status = text ? TM_OK : TM_NO_HOST_MEMORY();
    for (size_t i = 0; i < count && status == TM_OK;) {
        char *end = text;
        do end = put_slice(end, track, &slices[i]);
        while (++i < count && i % BATCH);
        status = append(file, text, (size_t)(end - text));
    }
    free(text);
    return status;
}

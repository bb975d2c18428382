/* An event file is a series of TFRecords, each holding one protocol buffer of TensorFlow's event.proto:
 *
 *     record   length (8 bytes), its CRC (4), the Event, its CRC (4)
 *     Event    1: wall_time   2: step   3: file_version   5: Summary {1: Value {1: tag   2: simple_value}}   7:
 * SessionLog
 */
#include "cli/report/log.h"

#include "base/file.h"
#include "base/heap.h"
#include "data/blob.h"
#include "data/bytes.h"
#include "data/listing.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const char TABLE_NAME[] = "metrics.csv", EVENTS_PREFIX[] = "events.out.tfevents.", EVENTS_ENDING[] = "ringtrain";

typedef struct {
    uint8_t bytes[160];
    size_t size;
} Message;

enum { WIRE_VARINT = 0, WIRE_64_BITS = 1, WIRE_BYTES = 2, WIRE_32_BITS = 5 };

/* Seven bits a byte, the lowest first. */
static void put_varint(Message *message, uint64_t value) {
    for (; value > 127; value >>= 7) message->bytes[message->size++] = (uint8_t)(value | 128);
    message->bytes[message->size++] = (uint8_t)value;
}

static void put_field(Message *message, unsigned number, unsigned wire, const void *bytes, size_t size) {
    put_varint(message, number << 3 | wire);
    if (wire == WIRE_BYTES) put_varint(message, size);
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

static void put_integer(Message *message, unsigned number, uint64_t value) {
    put_varint(message, number << 3 | WIRE_VARINT);
    put_varint(message, value);
}

/* CRC-32C, turned and offset as TFRecord asks. */
static uint32_t masked_crc(const void *bytes, size_t size) {
    uint32_t crc = ~0U;
    for (size_t i = 0; i < size; i++) {
        crc ^= ((const uint8_t *)bytes)[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78U : 0);
    }
    return (~crc >> 15 | ~crc << 17) + 0xa282ead8U;
}

static void write_checked(FILE *file, const void *bytes, size_t size) {
    fwrite(bytes, 1, size, file);
    fwrite(&(uint32_t){masked_crc(bytes, size)}, sizeof(uint32_t), 1, file);
}

static void write_event(FILE *file, double step, unsigned field, const void *bytes, size_t size) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    Message event = {0};
    put_field(&event, 1, WIRE_64_BITS, &(double){(double)now.tv_sec + (double)now.tv_nsec / 1e9}, sizeof(double));
    put_integer(&event, 2, (uint64_t)step);
    put_field(&event, field, WIRE_BYTES, bytes, size);
    write_checked(file, &(uint64_t){event.size}, sizeof(uint64_t));
    write_checked(file, event.bytes, event.size);
}

static void write_scalar(FILE *file, double step, const char *tag, double number) {
    if (isnan(number)) return;
    Message value = {0}, summary = {0};
    put_field(&value, 1, WIRE_BYTES, tag, strlen(tag));
    put_field(&value, 2, WIRE_32_BITS, &(float){(float)number}, sizeof(float));
    put_field(&summary, 1, WIRE_BYTES, value.bytes, value.size);
    write_event(file, step, 5, summary.bytes, summary.size);
}

/* A session that starts at step 0 makes a TensorBoard that is watching forget the file that this one replaces. */
static void start_events(FILE *file) {
    static const char version[] = "brain.Event:2";
    Message session = {0};
    put_integer(&session, 1, 1);
    write_event(file, 0, 3, version, strlen(version));
    write_event(file, 0, 7, session.bytes, session.size);
}

bool run_log_check(const char *folder, bool may_replace, Error *error) {
    if (!*folder) return fail(error, "--log needs a folder's name");
    char *path = heap_format("%s/%s", folder, TABLE_NAME);
    bool good = file_make_folders(folder, error) && file_check_writable(path, error);
    Head head = blob_head(path);
    if (good && head.size && !BYTES_START_WITH(head.bytes, head.size, "epoch,step,loss,train_accuracy,"))
        good = fail(error, "%s is not a log of ringtrain's; give another folder", path);
    else if (good && head.size && !may_replace)
        good = fail(error, "%s holds the log of an earlier run; give another folder, or add --overwrite", folder);
    free(path);
    return good || fail(error, "--log: %s", error->message);
}

static void remove_earlier_events(const char *folder) {
    Listing listing;
    Error ignored;
    if (!listing_read(folder, &listing, &ignored)) return;
    for (const Entry *file = listing.files.items; file < listing.files.items + listing.files.count; file++)
        if (!strncmp(file->name, EVENTS_PREFIX, strlen(EVENTS_PREFIX)) && name_has_extension(file->name, EVENTS_ENDING))
            unlink(file->path);
    listing_free(&listing);
}

static FILE *create(char *path, Error *error) {
    FILE *file = fopen(path, "we");
    if (!file) error_set(error, STATUS_BAD_INPUT, "--log: cannot write %s: %s", path, strerror(errno));
    free(path);
    return file;
}

bool run_log_open(const char *folder, RunLog *log, Error *error) {
    remove_earlier_events(folder);
    *log = (RunLog){.folder = folder,
                    .table = create(heap_format("%s/%s", folder, TABLE_NAME), error),
                    .events = create(heap_format("%s/%s%lld.%d.%s", folder, EVENTS_PREFIX, (long long)time(NULL),
                                                 getpid(), EVENTS_ENDING),
                                     error)};
    if (!log->table || !log->events) {
        run_log_close(log);
        return false;
    }
    for (int i = 0; EPOCH_FIELDS[i]; i++)
        fprintf(log->table, "%s%c", EPOCH_FIELDS[i], EPOCH_FIELDS[i + 1] ? ',' : '\n');
    start_events(log->events);
    return true;
}

static void write_epoch(RunLog *log, const EpochReport *epoch) {
    for (int i = 0; EPOCH_FIELDS[i]; i++) {
        double value = epoch_field(epoch, i);
        if (isfinite(value)) fprintf(log->table, "%.10g", value);
        fputc(EPOCH_FIELDS[i + 1] ? ',' : '\n', log->table);
        if (strcmp(EPOCH_FIELDS[i], "step") != 0) write_scalar(log->events, epoch->step, EPOCH_FIELDS[i], value);
    }
}

void run_log_update(RunLog *log, const History *history, bool final) {
    int losses = history->loss_count - !final;
    if (!log->table || log->failed || (log->epochs == history->epoch_count && log->losses >= losses)) return;
    for (; log->losses < losses; log->losses++) {
        const LossPoint *point = &history->losses[log->losses];
        write_scalar(log->events, point->step, "step_loss", point->loss);
        write_scalar(log->events, point->step, "learning_rate", point->learning_rate);
    }
    for (; log->epochs < history->epoch_count; log->epochs++) write_epoch(log, &history->epochs[log->epochs]);
    log->failed = fflush(log->table) != 0 || fflush(log->events) != 0;
    if (log->failed)
        warning("cannot write the log in %s: %s; training goes on without it", log->folder, strerror(errno));
}

void run_log_close(RunLog *log) {
    if (log->table) fclose(log->table);
    if (log->events) fclose(log->events);
    *log = (RunLog){0};
}

#include "tests/cli/binary.h"

#include "base/file.h"
#include "base/heap.h"
#include "runtime/device.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MAX_WORDS = 128, MAX_RUNS = 512, MAX_OUTPUT_BYTES = 1 << 26 };

static char line[4096]; /* of the latest run */
static Outcome outcomes[MAX_RUNS];
static Json documents[MAX_RUNS];
static int run_count;
static const char *replacement;

void ringtrain_replace(const char *path) { replacement = path; }

#define FORMAT_LINE(format)                                                                                            \
    do {                                                                                                               \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        CHECK(vsnprintf(line, sizeof line, format, arguments) < (int)sizeof line);                                     \
        va_end(arguments);                                                                                             \
    } while (0)

static _Noreturn void become_binary(char *last_word) {
    char *words[MAX_WORDS + 2] = {"ringtrain"}, *rest = line;
    int count = 1;
    while (rest && *(rest += strspn(rest, " ")) && count < MAX_WORDS) {
        bool quoted = *rest == '\'';
        rest += quoted;
        words[count++] = strsep(&rest, quoted ? "'" : " ");
    }
    words[count] = last_word;
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a test that fails leaves no training behind */
    if (freopen("stdout", "a", stdout) && freopen("stderr", "a", stderr))
        execv(replacement ? replacement : test_binary(), words);
    _exit(127);
}

static pid_t start(char *last_word) {
    write_text("stdout", "");
    write_text("stderr", "");
    fflush(NULL);
    pid_t process = fork();
    CHECK(process >= 0);
    if (process == 0) become_binary(last_word);
    return process;
}

bool ringtrain_has_said(const char *part) {
    Error error;
    char *text = file_read("stderr", MAX_OUTPUT_BYTES, NULL, &error);
    bool said = text && strstr(text, part);
    free(text);
    return said;
}

const Outcome *ringtrain_wait(pid_t process) {
    int status;
    Error error;
    CHECK(waitpid(process, &status, 0) == process && run_count < MAX_RUNS);
    Outcome *outcome = &outcomes[run_count++];
    outcome->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    CHECK_OK(outcome->out = file_read("stdout", MAX_OUTPUT_BYTES, NULL, &error), error);
    CHECK_OK(outcome->err = file_read("stderr", MAX_OUTPUT_BYTES, NULL, &error), error);
    return outcome;
}

static const Outcome *expect(int status, const Outcome *outcome) {
    if (outcome->status != status)
        FAIL("ringtrain %s: status %d, not %d\n%s%s", line, outcome->status, status, outcome->err, outcome->out);
    return outcome;
}

pid_t ringtrain_start(const char *format, ...) {
    FORMAT_LINE(format);
    return start(NULL);
}

const Outcome *ringtrain(const char *format, ...) {
    FORMAT_LINE(format);
    return ringtrain_wait(start(NULL));
}

const Outcome *ringtrain_ok(const char *format, ...) {
    FORMAT_LINE(format);
    return expect(STATUS_DONE, ringtrain_wait(start(NULL)));
}

const Json *ringtrain_json(const char *format, ...) {
    FORMAT_LINE(format);
    const Outcome *outcome = expect(STATUS_DONE, ringtrain_wait(start("--json")));
    Json *document = &documents[run_count - 1];
    Error error;
    if (!json_parse(outcome->out, strlen(outcome->out), document, &error))
        FAIL("ringtrain %s --json: %s\n%s", line, error.message, outcome->out);
    return document;
}

void ringtrain_refuses(const char *cause, const char *format, ...) {
    FORMAT_LINE(format);
    const Outcome *outcome = expect(STATUS_BAD_INPUT, ringtrain_wait(start(NULL)));
    if (*outcome->out) FAIL("ringtrain %s: a result beside the refusal:\n%s", line, outcome->out);
    if (!strstr(outcome->err, cause)) FAIL("ringtrain %s: no \"%s\" in:\n%s", line, cause, outcome->err);
}

static const Json *member(const Json *object, const char *key, JsonType type) {
    const Json *value = json_member(object, key);
    if (!value || value->type != type) FAIL("ringtrain %s: \"%s\" is missing or of another type", line, key);
    return value;
}

double member_number(const Json *object, const char *key) { return member(object, key, JSON_NUMBER)->number; }
const char *member_text(const Json *object, const char *key) { return member(object, key, JSON_STRING)->text; }
const Json *member_array(const Json *object, const char *key) { return member(object, key, JSON_ARRAY); }

void write_text(const char *path, const char *text) { test_write_file(path, text, strlen(text)); }

void skip_without_gpu(void) {
    static DeviceSet devices;
    Error error;
    if (!devices_open(&(DeviceRequest){.devices = "0"}, &devices, &error)) test_skip("no GPU: %s", error.message);
    devices_close(&devices);
}

const char *final_checksum(const Json *result) { return member_array(result, "replica_checksums")->items[0].text; }

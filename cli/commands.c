/* Chooses the command, and turns its outcome into a message and an exit status. */
#include "cli/commands.h"

#include "base/text.h"
#include "cli/clashes.h"
#include "cli/flags/help.h"
#include "cli/ranks.h"
#include "comm/ranks/world.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

static bool is_help(const char *word) { return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0; }

static bool asks_for_help(char *const *words) {
    while (*words && !is_help(*words) && strcmp(*words, "--") != 0) words++;
    return *words && is_help(*words);
}

static const Command *find(const Command *const *commands, const char *name, Error *error) {
    Suggestion suggestion = {.typed = name};
    for (; *commands; commands++) {
        if (strcmp((*commands)->name, name) == 0) return *commands;
        suggestion_consider(&suggestion, (*commands)->name);
    }
    error_set(error, STATUS_BAD_INPUT, name[0] == '-' ? "a command must come before %s%s" : "unknown command '%s'%s",
              name, *suggestion.advice ? suggestion.advice : "; see 'ringtrain --help'");
    return NULL;
}

static bool invoke(const Command *command, char *const *words, Error *error) {
    Invocation invocation = invocation_start(command);
    bool done = invocation_parse(&invocation, words, error) && clashes_check(&invocation, error) &&
                ranks_check_invocation(&invocation, error) && command->run(&invocation, error);
    invocation_free(&invocation);
    return done;
}

static bool dispatch(const Command *const *commands, char *const *words, Error *error) {
    bool help = is_help(words[0]) || strcmp(words[0], "help") == 0;
    if (strcmp(words[0], "--version") == 0) {
        puts("ringtrain " VERSION);
    } else if (strcmp(words[0], "--man") == 0) {
        help_print_man(commands, stdout);
    } else if (help && !words[1]) {
        help_print_overview(commands, stdout);
    } else {
        const Command *command = find(commands, words[help], error);
        if (!command) return false;
        if (!help && !asks_for_help(words)) return invoke(command, words + 1, error);
        help_print_command(command, stdout);
    }
    return true;
}

static bool flush_results(Error *error) {
    if (fflush(stdout) != 0) return fail_run(error, "cannot write the results: %s", strerror(errno));
    return !ferror(stdout) || fail_run(error, "cannot write the results");
}

Status commands_run(const Command *const *commands, char *const *words) {
    if (!words[0]) {
        help_print_overview(commands, stderr);
        return STATUS_BAD_INPUT;
    }
    signal(SIGXFSZ, SIG_IGN); /* a write beyond `ulimit -f` then fails with a message, as on a full disk */
    Error error = {.status = STATUS_FAILED};
    if (world_open(&error) && dispatch(commands, words, &error) && flush_results(&error)) error.status = STATUS_DONE;
    fflush(stdout);
    world_finish(&error);
    if (error.status != STATUS_DONE && world_is_first()) error_print(&error);
    world_close();
    return error.status;
}

/* Command lines, and the lists of devices and cores that a word may hold. */
#include "tests/fuzz/fuzz.h"

#include "cli/commands.h"
#include "runtime/choice.h"
#include "runtime/cuda/sysfs.h"

/* Between them, they have every kind of option. */
static const Command *const commands[] = {&train_command,    &predict_command, &scale_command,     &show_command,
                                          &forecast_command, &bench_command,   &allreduce_command, NULL};

static void sow_flags(void) {
    for (const Command *const *command = commands; *command; command++)
        for (const Example *example = (*command)->examples; example->line; example++) {
            const char *space = strchr(example->line, ' ');
            if (space && !strpbrk(space, "|>")) seed_bytes(space + 1, strlen(space + 1));
        }
    SEED("--devices 0,2 --shares=3,5 --mean 0.1,-2e-1 --augment crop,flip --nesterov=no --sync ring");
}

/* The words are only read: no command runs. */
static void run_flags(char *bytes, size_t size) {
    (void)size;
    enum { MAX_WORDS = 32 };
    char *words[MAX_WORDS + 1] = {0};
    Error error;
    for (int i = 0; i < MAX_WORDS && bytes; i++) {
        words[i] = strsep(&bytes, " ");
        cpu_list_parse(words[i], &(cpu_set_t){0});
        choice_check(&(DeviceRequest){.devices = words[i], .kernels = words[i]}, &error);
    }
    for (const Command *const *command = commands; *command; command++) {
        Invocation invocation = invocation_start(*command);
        judged(invocation_parse(&invocation, words, &error), &error);
        invocation_free(&invocation);
    }
}

const FuzzTarget flags_target = {"flags", sow_flags, run_flags};

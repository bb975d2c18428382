/* A command is one file in cli/ that defines a Command, a line in cli/commands.h and an entry in main.c's table.
 *
 * It declares a struct of settings, and says which group of options fills which member:
 *
 *     typedef struct { DeviceRequest devices; Output output; } Settings;
 *     static const OptionUse options[] = {USE(device_options, Settings, devices),
 *                                         USE(output_options, Settings, output, .without = "csv"), {0}};
 *
 * By the time `run` is called, the settings hold the options' initial values and what the command line said. */
#pragma once

#include "cli/flags/option.h"

typedef struct {
    const OptionGroup *group;
    size_t offset;       /* of the group's struct in the settings */
    const char *without; /* options of the group that this command does not take, such as "kernels|split" */
} OptionUse;

#define USE(options, Settings, member, ...)                                                                            \
    { .group = &(options), .offset = offsetof(Settings, member), __VA_ARGS__ }

typedef struct {
    const char *line; /* what follows "ringtrain " */
    const char *purpose;
} Example;

typedef struct Invocation Invocation;

typedef struct {
    const char *name;
    const char *summary;      /* one short line, for the list of commands */
    const char *description;  /* a paragraph, which help wraps */
    const char *operands;     /* for the usage line, such as "IMAGE...". NULL if it takes none */
    const Example *examples;  /* ended by {0} */
    const OptionUse *options; /* ended by {0} */
    size_t settings_bytes;
    bool across_ranks; /* it works under mpirun, where it must print only if world_is_first() */

    /* On failure the message goes to stderr, and its status ends the process. */
    bool (*run)(Invocation *invocation, Error *error);
} Command;

/* One option of one command. */
typedef struct {
    const Option *option;
    const OptionUse *use;
    bool given;       /* on the command line, as opposed to by a default */
    const char *text; /* the value given */
} Flag;

struct Invocation {
    const Command *command;
    void *settings;
    char **operands;
    int operand_count;
    Flag *flags;
    int flag_count;
};

/* Zeroed settings with the options' initial values. */
Invocation invocation_start(const Command *command);
void invocation_free(Invocation *invocation);

/* Reads the words after the command's name, up to a NULL. The settings keep pointers into them. */
bool invocation_parse(Invocation *invocation, char *const *words, Error *error);

bool invocation_given(const Invocation *invocation, const char *name);

/* Where in the settings the flag's value is. */
void *flag_field(const Invocation *invocation, const Flag *flag);

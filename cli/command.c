/* From the words of a command line to a command's settings. */
#include "cli/command.h"

#include "base/heap.h"
#include "base/text.h"

#include <string.h>

void *flag_field(const Invocation *invocation, const Flag *flag) {
    return (char *)invocation->settings + flag->use->offset + flag->option->offset;
}

static bool set(Invocation *invocation, const Flag *flag, const char *text, Error *error) {
    return flag->option->parse(flag->option, text, flag_field(invocation, flag), error);
}

Invocation invocation_start(const Command *command) {
    Invocation invocation = {.command = command, .settings = heap_alloc(1, command->settings_bytes)};
    for (const OptionUse *use = command->options; use->group; use++) {
        for (const Option *option = use->group->options; option->name; option++) {
            if (text_is_among(option->name, use->without)) continue;
            Flag *flag = APPEND(invocation.flags, invocation.flag_count);
            *flag = (Flag){.option = option, .use = use};
            Error error;
            if (option->initial && !set(&invocation, flag, option->initial, &error))
                fatal("the default of --%s: %s", option->name, error.message);
        }
    }
    return invocation;
}

void invocation_free(Invocation *invocation) {
    free(invocation->settings);
    free(invocation->operands);
    free(invocation->flags);
}

static Flag *find_name(const Invocation *invocation, const char *name, size_t length) {
    for (int i = 0; i < invocation->flag_count; i++) {
        const char *known = invocation->flags[i].option->name;
        if (strlen(known) == length && strncmp(known, name, length) == 0) return &invocation->flags[i];
    }
    return NULL;
}

static Flag *find_letter(const Invocation *invocation, char letter) {
    for (int i = 0; i < invocation->flag_count; i++)
        if (invocation->flags[i].option->letter == letter) return &invocation->flags[i];
    return NULL;
}

static bool refuse_unknown(const Invocation *invocation, const char *word, Error *error) {
    char *typed = heap_format("%.*s", (int)strcspn(word, "="), word);
    Suggestion suggestion = {.typed = typed};
    for (int i = 0; i < invocation->flag_count; i++) {
        char *known = heap_format("--%s", invocation->flags[i].option->name);
        suggestion_consider(&suggestion, known);
        free(known);
    }
    const char *name = invocation->command->name;
    if (*suggestion.advice) error_set(error, STATUS_BAD_INPUT, "%s has no flag %s%s", name, typed, suggestion.advice);
    else error_set(error, STATUS_BAD_INPUT, "%s has no flag %s; see 'ringtrain %s --help'", name, typed, name);
    free(typed);
    return false;
}

/* Finds the flag of "--name", "--name=value", "-n" or "-n8", and the value that is part of the word. */
static Flag *find_word(const Invocation *invocation, char *word, char **attached) {
    if (word[1] != '-') {
        *attached = word[2] ? word + 2 : NULL;
        /* "-batch-size" is a long flag that lacks a dash, not -b with a value. */
        return *attached && find_name(invocation, word + 1, strcspn(word + 1, "=")) ? NULL
                                                                                    : find_letter(invocation, word[1]);
    }
    size_t length = strcspn(word + 2, "=");
    *attached = word[2 + length] ? word + 3 + length : NULL;
    return find_name(invocation, word + 2, length);
}

/* Reads the flag at `*words`, and leaves that at the last word that it took. */
static bool parse_flag(Invocation *invocation, char *const **words, Error *error) {
    char *text;
    Flag *flag = find_word(invocation, **words, &text);
    if (!flag) return refuse_unknown(invocation, **words, error);

    const Option *option = flag->option;
    if (option->value && !text) {
        text = *++*words;
        if (!text || strncmp(text, "--", 2) == 0)
            return fail(error, "--%s needs a value: %s", option->name, option->value);
    }
    flag->given = true;
    flag->text = text;
    return set(invocation, flag, text, error) || fail(error, "--%s: %s", option->name, error->message);
}

static bool add_operand(Invocation *invocation, char *word, Error *error) {
    const char *name = invocation->command->name;
    if (!invocation->command->operands)
        return fail(error, "%s takes only flags, and '%s' is none; see 'ringtrain %s --help'", name, word, name);
    *APPEND(invocation->operands, invocation->operand_count) = word;
    return true;
}

bool invocation_parse(Invocation *invocation, char *const *words, Error *error) {
    for (bool flags_ended = false; *words; words++) {
        char *word = *words;
        if (flags_ended || word[0] != '-' || !word[1]) {
            if (!add_operand(invocation, word, error)) return false;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else if (!parse_flag(invocation, &words, error)) {
            return false;
        }
    }
    return true;
}

bool invocation_given(const Invocation *invocation, const char *name) {
    const Flag *flag = find_name(invocation, name, strlen(name));
    return flag && flag->given;
}

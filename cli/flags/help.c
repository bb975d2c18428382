#include "cli/flags/help.h"

#include "base/heap.h"
#include "nn/model.h"

#include <string.h>

enum { PAGE_WIDTH = 100, HELP_COLUMN = 30 };

void help_print_wrapped(const char *text, int indent, FILE *file) {
    for (int column = indent; *text; text += strspn(text, " ")) {
        int length = (int)strcspn(text, " ");
        if (column > indent && column + 1 + length > PAGE_WIDTH) column = fprintf(file, "\n%*s", indent, "") - 1;
        column += fprintf(file, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
    }
    fputc('\n', file);
}

bool help_starts_section(const Invocation *invocation, int index) {
    const Flag *flag = &invocation->flags[index];
    return index == 0 || strcmp(flag->use->group->title, flag[-1].use->group->title) != 0;
}

char *help_flag(const Option *option) {
    const char short_flag[] = {option->letter ? '-' : '\0', option->letter, ',', ' ', '\0'};
    return heap_format("%s--%s%s%s", short_flag, option->name, option->value ? " " : "",
                       option->value ? option->value : "");
}

char *help_sentence(const Option *option) {
    if (option->initial) return heap_format("%s. Default: %s.", option->help, option->initial);
    return heap_format("%s.", option->help);
}

static void print_option(const Option *option, FILE *file) {
    char *flag = help_flag(option), *sentence = help_sentence(option);
    int column = fprintf(file, "  %s", flag);
    if (column + 2 > HELP_COLUMN) fprintf(file, "\n%*s", HELP_COLUMN, "");
    else fprintf(file, "%*s", HELP_COLUMN - column, "");
    help_print_wrapped(sentence, HELP_COLUMN, file);
    free(flag);
    free(sentence);
}

static void print_models(FILE *file) {
    char *names = model_builtin_names();
    fputs("\nBuilt-in models:\n  ", file);
    help_print_wrapped(names, 2, file);
    free(names);
}

void help_print_command(const Command *command, FILE *file) {
    const char *operands = command->operands;
    fprintf(file, "Usage: ringtrain %s [FLAG...]%s%s\n\n", command->name, operands ? " " : "",
            operands ? operands : "");
    help_print_wrapped(command->description, 0, file);

    Invocation invocation = invocation_start(command);
    bool takes_model = false;
    for (int i = 0; i < invocation.flag_count; i++) {
        if (help_starts_section(&invocation, i)) fprintf(file, "\n%s:\n", invocation.flags[i].use->group->title);
        print_option(invocation.flags[i].option, file);
        takes_model |= !strcmp(invocation.flags[i].option->name, "model");
    }
    invocation_free(&invocation);
    if (takes_model) print_models(file);

    fputs("\nExamples:\n", file);
    for (const Example *example = command->examples; example->line; example++)
        fprintf(file, "  # %s\n  ringtrain %s\n", example->purpose, example->line);
}

void help_print_overview(const Command *const *commands, FILE *file) {
    fputs("ringtrain: " PURPOSE "\n\nUsage: ringtrain COMMAND [FLAG...]\n\nCommands:\n", file);
    for (; *commands; commands++) fprintf(file, "  %-11s%s\n", (*commands)->name, (*commands)->summary);
    fputs("\n'ringtrain train' needs no data and no GPU. 'ringtrain COMMAND --help' lists a command's flags,\n"
          "with examples; 'ringtrain --man' prints the man page, and 'ringtrain --version' the version.\n",
          file);
}

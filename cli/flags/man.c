/* The man page, in roff. */
#include "cli/flags/help.h"

#include "base/heap.h"

static const char *const environment[][2] = {
    {"CUDA_VISIBLE_DEVICES", "The GPUs that the driver shows, and so their numbers."},
    {"RINGTRAIN_NVRTC", "The NVRTC library to compile kernels with, or its folder."},
    {"RINGTRAIN_DEADLINE", "Seconds after which a wait for a GPU or a worker counts as hung."},
    {"RINGTRAIN_COLLECTIVES", "kernels or copies: how collectives run, in place of timing both."},
    {"RINGTRAIN_RANK_DEADLINE", "Seconds for which an MPI rank may be silent before the job is ended."},
    {"RINGTRAIN_SIM_SEED", "Makes the simulator delay and reorder work in every way that CUDA allows."},
    {"XDG_CACHE_HOME", "Compiled kernels are kept in ringtrain/ under it, or else under ~/.cache."},
    {NULL, NULL},
};

/* The leading \& keeps a first '.' or apostrophe from being read as a request. */
static void print_line(const char *text, FILE *file) {
    fputs("\\&", file);
    for (; *text; text++) {
        if (*text == '-') fputs("\\-", file);
        else if (*text == '\\') fputs("\\e", file);
        else if (*text == '\'') fputs("\\(aq", file);
        else fputc(*text, file);
    }
    fputc('\n', file);
}

static void print_entry(const char *term, const char *meaning, FILE *file) {
    fputs(".TP\n.B\n", file);
    print_line(term, file);
    print_line(meaning, file);
}

static void print_flags(const Command *command, FILE *file) {
    Invocation invocation = invocation_start(command);
    for (int i = 0; i < invocation.flag_count; i++) {
        if (help_starts_section(&invocation, i)) fprintf(file, ".SS %s\n", invocation.flags[i].use->group->title);
        char *flag = help_flag(invocation.flags[i].option), *sentence = help_sentence(invocation.flags[i].option);
        print_entry(flag, sentence, file);
        free(flag);
        free(sentence);
    }
    invocation_free(&invocation);
}

static void print_command(const Command *command, FILE *file) {
    fprintf(file, ".SH ringtrain %s %s\n", command->name, command->operands ? command->operands : "");
    print_line(command->description, file);
    print_flags(command, file);
    fputs(".SS Examples\n", file);
    for (const Example *example = command->examples; example->line; example++) {
        char *line = heap_format("ringtrain %s", example->line);
        print_entry(line, example->purpose, file);
        free(line);
    }
}

void help_print_man(const Command *const *commands, FILE *file) {
    fputs(".TH RINGTRAIN 1 \"\" \"ringtrain " VERSION "\"\n.nh\n.ad l\n"
          ".SH NAME\nringtrain \\- " PURPOSE "\n"
          ".SH SYNOPSIS\n.B ringtrain\n.I COMMAND\n.RI [ FLAG ...]\n"
          ".SH DESCRIPTION\n",
          file);
    print_line("Results go to stdout and progress to stderr. A flag's value follows a space or an equals sign. Without "
               "a usable GPU, commands run on a simulator and say so.",
               file);
    fputs(".SH COMMANDS\n", file);
    for (int i = 0; commands[i]; i++) print_entry(commands[i]->name, commands[i]->summary, file);
    for (int i = 0; commands[i]; i++) print_command(commands[i], file);
    fputs(".SH ENVIRONMENT\n", file);
    for (int i = 0; environment[i][0]; i++) print_entry(environment[i][0], environment[i][1], file);
    fputs(".SH EXIT STATUS\n0 when done, 1 after a failure, 2 for bad usage or bad input.\n", file);
}

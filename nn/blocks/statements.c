/* A statement is a line without its comment. Those that open a body learn where it ends. */
#include "nn/blocks/interpreter.h"

#include "base/heap.h"
#include "base/text.h"

static void cut_statements(Interpreter *interpreter, char *text) {
    for (int line = 1; text; line++) {
        char *first = text_cut_line(&text);
        first[strcspn(first, "#")] = '\0';
        first += strspn(first, BLANKS);
        if (!*first) continue;
        char *rest = first + strcspn(first, BLANKS);
        if (*rest) *rest++ = '\0';
        *APPEND(interpreter->statements, interpreter->statement_count) =
            (Statement){.first = first, .rest = rest + strspn(rest, BLANKS), .line = line};
    }
}

static bool match_ends(Interpreter *interpreter) {
    Statement *open[MAX_DEPTH];
    int depth = 0;
    for (int i = 0; i < interpreter->statement_count; i++) {
        Statement *statement = &interpreter->statements[i], *inner = depth ? open[depth - 1] : NULL;
        const char *first = statement->first;
        interpreter->place.line = statement->line;
        if (inner && text_is_among(first, "block|input|defaults"))
            return fail(interpreter->error, "'%s' cannot stand inside the '%s' of line %d; is its 'end' missing?",
                        first, inner->first, inner->line);
        if (text_is_among(first, "block|repeat|if")) {
            if (depth == MAX_DEPTH) return fail(interpreter->error, "this nests more than %d deep", MAX_DEPTH);
            open[depth++] = statement;
        }
        if (!text_is_among(first, "else|end")) continue;
        if (*statement->rest) return fail(interpreter->error, "'%s' stands alone on its line", first);
        bool ends = !strcmp(first, "end");
        if (!inner || (!ends && (strcmp(inner->first, "if") != 0 || inner->otherwise)))
            return fail(interpreter->error, "this '%s' belongs to no %s", first, ends ? "block, repeat or if" : "if");
        if (!inner->otherwise) inner->otherwise = i;
        if (ends) open[--depth]->end = i;
    }
    if (depth) interpreter->place.line = open[depth - 1]->line;
    return !depth || fail(interpreter->error, "this '%s' has no 'end'", open[depth - 1]->first);
}

bool statements_read(Interpreter *interpreter, char *text) {
    cut_statements(interpreter, text);
    return match_ends(interpreter);
}

char *text_with_input(const char *text, ImageShape input) {
    for (const char *line = text; *line; line += strcspn(line, "\r\n")) {
        line += strspn(line, " \t\r\v\f\n\uFEFF");
        if (strcspn(line, BLANKS) == strlen("input") && !strncmp(line, "input", strlen("input")))
            return heap_format("%.*sinput %dx%dx%d%s", (int)(line - text), text, input.c, input.h, input.w,
                               line + strcspn(line, "\r\n"));
    }
    return heap_copy(text);
}

#include "cli/clashes.h"

#include "base/file.h"
#include "base/text.h"

#include <string.h>

/* NULL unless the flag was given a path. Where it also takes the names of built-in things, a bare word is none. */
static const char *path_of(const Invocation *invocation, const Flag *flag) {
    if (!flag->given || flag->option->parse != parse_text) return NULL;
    const char *text = *(const char **)flag_field(invocation, flag);
    return strchr(flag->option->value, '|') && !strpbrk(text, "./") ? NULL : text;
}

static bool clash(const Invocation *invocation, const Flag *output, const Flag *other) {
    const char *written = path_of(invocation, output), *path = path_of(invocation, other);
    bool trains_on = !strcmp(other->option->name, "init") && text_is_among(output->option->name, "save|checkpoint");
    return other != output && written && path && !trains_on && file_is_same(written, path);
}

bool clashes_check(const Invocation *invocation, Error *error) {
    const Flag *end = invocation->flags + invocation->flag_count;
    for (const Flag *output = invocation->flags; output < end; output++)
        for (const Flag *other = invocation->flags; output->option->writes && other < end; other++)
            if (clash(invocation, output, other))
                return fail(error, "--%s and --%s both name %s, and one would replace the other", output->option->name,
                            other->option->name, path_of(invocation, output));
    return true;
}

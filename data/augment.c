#include "data/dataset.h"

#include "base/counting.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    int flag;
} augmentations[] = {{"none", 0},
                     {"crop", AUGMENT_CROP},
                     {"flip", AUGMENT_FLIP},
                     {"resized-crop", AUGMENT_RESIZED_CROP},
                     {"vflip", AUGMENT_VFLIP},
                     {"rotate", AUGMENT_ROTATE},
                     {"color", AUGMENT_COLOR},
                     {"erase", AUGMENT_ERASE},
                     {"shift", AUGMENT_SHIFT},
                     {"alt-flip", AUGMENT_ALT_FLIP}};

static bool add_augmentation(const char *name, int *augment, Error *error) {
    Suggestion suggestion = {.typed = name};
    for (int i = 0; i < COUNT_OF(augmentations); i++) {
        suggestion_consider(&suggestion, augmentations[i].name);
        if (strcmp(name, augmentations[i].name) != 0) continue;
        *augment |= augmentations[i].flag;
        return true;
    }
    return fail(error, "unknown augmentation '%s'%s", name,
                *suggestion.advice
                    ? suggestion.advice
                    : "; choose none, or any of crop,flip,resized-crop,vflip,alt-flip,rotate,shift,color,erase");
}

bool augment_parse(const char *text, int *augment, Error *error) {
    *augment = 0;
    for (const char *at = text;; at++) {
        char name[64];
        int length = (int)strcspn(at, ",");
        snprintf(name, sizeof name, "%.*s", length, at);
        if (!add_augmentation(name, augment, error)) return false;
        at += length;
        if (!*at) break;
    }
    return !*augment || !strstr(text, "none") || fail(error, "'none' cannot be combined with an augmentation");
}

void augment_describe(int augment, char *text, size_t room_bytes) {
    *text = 0;
    for (int i = 0; i < COUNT_OF(augmentations); i++)
        if (augment & augmentations[i].flag) phrase_add(text, room_bytes, ", ", "%s", augmentations[i].name);
}

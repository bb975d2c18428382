#include "nn/attributes.h"

#include "base/heap.h"
#include "base/text.h"

#include <string.h>

int attribute_find(const Attribute *attributes, const char *name) {
    for (int i = 0; i < MAX_ATTRIBUTES && attributes[i].name; i++)
        if (!strcmp(attributes[i].name, name)) return i;
    return -1;
}

static bool parse_integer(const Attribute *attribute, const char *text, double *number, Error *error) {
    int64_t integer = 0;
    bool good = text_to_integer(text, (int64_t)attribute->least, (int64_t)attribute->most, &integer, error);
    *number = (double)integer;
    return good;
}

static bool parse_extent(const Attribute *attribute, const char *text, AttributeValue *value, Error *error) {
    char *copy = heap_copy(text), *rest = copy;
    const char *height = strsep(&rest, "x");
    bool good = parse_integer(attribute, height, &value->first, error) &&
                parse_integer(attribute, rest ? rest : height, &value->second, error);
    free(copy);
    return good;
}

static bool parse_choice(const Attribute *attribute, const char *text, double *number, Error *error) {
    unsigned index = 0;
    bool good = text_to_choice(text, attribute->choices, &index, error);
    *number = index;
    return good;
}

bool attribute_parse(const Attribute *attribute, const char *text, AttributeValue *value, Error *error) {
    switch (attribute->kind) {
    case ATTRIBUTE_EXTENT: return parse_extent(attribute, text, value, error);
    case ATTRIBUTE_REAL: return text_to_real(text, attribute->least, attribute->most, &value->first, error);
    case ATTRIBUTE_DROP_RATE:
        return text_to_real(text, 0, 1, &value->first, error) &&
               ((float)value->first < 1 || fail(error, "'%s' would drop everything; it must be below 1", text));
    case ATTRIBUTE_CHOICE: return parse_choice(attribute, text, &value->first, error);
    case ATTRIBUTE_CHANNELS:
        value->first = OUT_CLASSES;
        return !strcmp(text, "classes") || parse_integer(attribute, text, &value->first, error);
    default: return parse_integer(attribute, text, &value->first, error);
    }
}

const Attribute *attributes_complete(const Attribute *attributes, const bool *given, AttributeValue *values) {
    for (int i = 0; i < MAX_ATTRIBUTES && attributes[i].name; i++) {
        const Attribute *attribute = &attributes[i];
        if (given[i]) continue;
        if (!attribute->fallback) return attribute;
        int source = attribute_find(attributes, attribute->fallback);
        Error error;
        if (source >= 0) values[i] = values[source];
        else if (!attribute_parse(attribute, attribute->fallback, &values[i], &error))
            fatal("the default of %s=: %s", attribute->name, error.message);
    }
    return NULL;
}

ExtentText extent_text(Extent extent) {
    ExtentText text;
    if (extent.h == extent.w) snprintf(text.text, sizeof text.text, "%d", extent.h);
    else snprintf(text.text, sizeof text.text, "%dx%d", extent.h, extent.w);
    return text;
}

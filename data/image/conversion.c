#include "data/image/conversion.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/json.h"

#include <math.h>
#include <string.h>

/* The sorted sample is cut into SPANS spans of equally many values. Up to MAX_GAPS very wide ones count as gaps. */
enum { SPANS = 256, MAX_GAPS = (MAX_KNOTS - 2) / 2 };

/* A picture is crushed if it is left with fewer levels than the first, and is then given the second. */
enum { CRUSHED_LEVELS = 16, RESTORED_LEVELS = 64, LEVELS = 256 };

static double curve_at(const Curve *curve, double value) {
    if (!(value > curve->values[0])) return curve->levels[0];
    for (int i = 1; i < curve->knots; i++) {
        if (value >= curve->values[i]) continue;
        double part = (value - curve->values[i - 1]) / (curve->values[i] - curve->values[i - 1]);
        return curve->levels[i - 1] + part * (curve->levels[i] - curve->levels[i - 1]);
    }
    return curve->levels[curve->knots - 1];
}

static const Curve *curve_of(const PixelConversion *conversion, int channel) {
    return &conversion->curves[channel < conversion->curve_count ? channel : 0];
}

uint8_t conversion_level(const PixelConversion *conversion, double value, int channel, double white) {
    double level = conversion->curve_count ? curve_at(curve_of(conversion, channel), value) : value * (255 / white);
    return level > 0 ? (uint8_t)lrint(level < 255 ? level : 255) : 0;
}

typedef struct {
    double *values;
    size_t count;
} Sorted;

/* Of one channel, or of all if that is -1. */
static Sorted sort_values(const ValueSample *sample, int channel) {
    size_t step = channel < 0 ? 1 : (size_t)sample->channels, count = sample->pixels * sample->channels / step;
    Sorted sorted = {NEW(double, count), count};
    for (size_t i = 0; i < count; i++) sorted.values[i] = sample->values[i * step + (channel < 0 ? 0 : channel)];
    qsort(sorted.values, count, sizeof(double), compare_doubles);
    return sorted;
}

/* How wide a span may be. That is without limit, unless the few widest would crush all the others. */
static double widest_allowed(const double edges[SPANS + 1], double *narrowed) {
    double widths[SPANS], rest = 0;
    for (int i = 0; i < SPANS; i++) widths[i] = edges[i + 1] - edges[i];
    qsort(widths, SPANS, sizeof(double), compare_doubles);
    for (int i = 0; i < SPANS - MAX_GAPS; i++) rest += widths[i];
    for (int gaps = MAX_GAPS; gaps > 0; gaps--) {
        double limit = rest * (LEVELS - CRUSHED_LEVELS) / CRUSHED_LEVELS / gaps;
        *narrowed = rest * (LEVELS - RESTORED_LEVELS) / RESTORED_LEVELS / gaps;
        if (rest > 0 && widths[SPANS - gaps] > limit) return limit;
        rest += widths[SPANS - gaps];
    }
    return INFINITY;
}

static void add_knot(Curve *curve, double value, double level) {
    if (curve->knots > 0 && value <= curve->values[curve->knots - 1]) return;
    curve->values[curve->knots] = value;
    curve->levels[curve->knots++] = level;
}

static Curve fit_curve(Sorted sorted) {
    double edges[SPANS + 1], narrowed, length = 0;
    for (size_t i = 0; i <= SPANS; i++) edges[i] = sorted.values[i * (sorted.count - 1) / SPANS];
    double limit = widest_allowed(edges, &narrowed);
    Curve curve = {0};
    add_knot(&curve, edges[0], 0);
    for (int i = 0; i < SPANS; i++) {
        bool gap = edges[i + 1] - edges[i] > limit;
        if (gap) add_knot(&curve, edges[i], length);
        length += gap ? narrowed : edges[i + 1] - edges[i];
        if (gap || i == SPANS - 1) add_knot(&curve, edges[i + 1], length);
    }
    for (int i = 1; i < curve.knots; i++) curve.levels[i] = 255 * fmin(curve.levels[i] / length, 1);
    return curve;
}

/* Whether each value has a level to itself and lies on it, as when bytes were only saved in a wider type. */
static bool rounds_without_loss(Sorted sorted, double white) {
    for (size_t i = 1; i < sorted.count; i++) {
        double a = sorted.values[i - 1] * 255 / white, b = sorted.values[i] * 255 / white;
        if ((a != b && lrint(a) == lrint(b)) || fabs(b - rint(b)) > 0.05) return false;
    }
    return true;
}

static double level_span(const PixelConversion *conversion, Sorted sorted, int channel, double white) {
    return conversion_level(conversion, sorted.values[sorted.count - 1], channel, white) -
           conversion_level(conversion, sorted.values[0], channel, white);
}

/* The bands of a satellite image may each have a unit of their own. */
static void fit_channels_if_crushed(PixelConversion *conversion, const ValueSample *sample) {
    PixelConversion each = {.version_1 = conversion->version_1, .curve_count = sample->channels};
    bool crushed = false;
    for (int c = 0; c < sample->channels; c++) {
        Sorted sorted = sort_values(sample, c);
        each.curves[c] = fit_curve(sorted);
        crushed |= each.curves[c].knots > 1 && level_span(conversion, sorted, c, sample->white) < CRUSHED_LEVELS;
        free(sorted.values);
    }
    if (crushed) *conversion = each;
}

/* The share of the values that lie beyond the curves, and the most levels that a channel spreads over. */
typedef struct {
    double clipped, levels;
} Match;

static Match match_curves(const PixelConversion *conversion, const ValueSample *sample) {
    Match match = {0};
    for (int c = 0; c < sample->channels; c++) {
        const Curve *curve = curve_of(conversion, c);
        Sorted sorted = sort_values(sample, c);
        for (size_t i = 0; i < sorted.count; i++)
            match.clipped += sorted.values[i] < curve->values[0] || sorted.values[i] > curve->values[curve->knots - 1];
        match.levels = fmax(match.levels, level_span(conversion, sorted, c, sample->white));
        free(sorted.values);
    }
    match.clipped /= (double)sample->pixels * sample->channels;
    return match;
}

void conversion_fit(PixelConversion *conversion, const ValueSample *sample) {
    if (conversion->curve_count) {
        Match match = match_curves(conversion, sample);
        if (match.clipped < 0.01 && match.levels >= RESTORED_LEVELS) return;
    }
    Sorted all = sort_values(sample, -1);
    conversion->curves[0] = fit_curve(all);
    conversion->curve_count = 0;
    bool in_range = all.values[0] >= 0 && all.values[all.count - 1] * 255 / sample->white < 255.5;
    if (!in_range || !rounds_without_loss(all, sample->white)) {
        bool fills_half = 2 * level_span(conversion, all, 0, sample->white) >= LEVELS;
        conversion->curve_count = !in_range || !fills_half || conversion->curves[0].knots > 2;
        if (sample->channels > 1) fit_channels_if_crushed(conversion, sample);
    }
    free(all.values);
}

bool conversion_check(const PixelConversion *conversion, const ValueSample *sample, Error *error) {
    PixelConversion usual = {.curve_count = 1, .curves = {{2, {0, sample->white * 255.5 / 255}, {0, 255}}}};
    const PixelConversion *used = conversion->curve_count ? conversion : &usual;
    return match_curves(used, sample).clipped <= 0.5 ||
           fail(error, "most of its pixels lie outside %g to %g, the range that the model is trained on",
                used->curves[0].values[0],
                conversion->curve_count ? used->curves[0].values[used->curves[0].knots - 1] : sample->white);
}

bool conversion_crushes(const PixelConversion *conversion, const ValueSample *sample) {
    Sorted all = sort_values(sample, -1);
    bool crushes = !conversion->curve_count && level_span(conversion, all, 0, sample->white) < CRUSHED_LEVELS * 2 &&
                   !rounds_without_loss(all, sample->white);
    free(all.values);
    return crushes;
}

char *conversion_to_text(const PixelConversion *conversion) {
    HeapText text;
    JsonWriter json = {.file = heap_text_open(&text)};
    json_open_object(&json, NULL);
    json_integer(&json, "version", conversion->version_1 ? 1 : 2);
    json_open_array(&json, "curves");
    for (const Curve *curve = conversion->curves; curve < conversion->curves + conversion->curve_count; curve++) {
        json_open_array(&json, NULL);
        for (int i = 0; i < curve->knots; i++) {
            json_number(&json, NULL, curve->values[i]);
            json_number(&json, NULL, curve->levels[i]);
        }
        json_close(&json);
    }
    json_close(&json);
    json_close(&json);
    char *line = heap_text_close(&text);
    line[strcspn(line, "\n")] = 0;
    return line;
}

static bool read_curve(const Json *list, Curve *curve) {
    if (list->type != JSON_ARRAY || list->count < 2 || list->count > 2 * MAX_KNOTS || list->count % 2) return false;
    for (const Json *pair = list->items; pair < list->items + list->count; pair += 2) {
        if (pair[0].type != JSON_NUMBER || pair[1].type != JSON_NUMBER) return false;
        add_knot(curve, pair[0].number, pair[1].number);
    }
    return 2 * curve->knots == list->count;
}

bool conversion_parse(const char *text, PixelConversion *conversion, Error *error) {
    *conversion = (PixelConversion){.version_1 = true};
    if (!text) return true;
    Json root;
    if (!json_parse(text, strlen(text), &root, error)) return false;
    const Json *curves = json_member(&root, "curves");
    int64_t version = 0;
    bool good = json_to_integer(json_member(&root, "version"), &version) && (version == 1 || version == 2) && curves &&
                curves->type == JSON_ARRAY && curves->count <= NORMALIZED_CHANNELS;
    conversion->version_1 = version == 1;
    for (int i = 0; good && i < curves->count; i++)
        good = read_curve(&curves->items[i], &conversion->curves[conversion->curve_count++]);
    json_free(&root);
    return good || fail(error, "not a pixel conversion that this ringtrain knows");
}

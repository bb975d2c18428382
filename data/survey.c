/* A look at a set's pixels before training: how deep values become bytes, and whether there is anything to learn. */
#include "data/steps.h"

#include "base/counting.h"
#include "base/heap.h"
#include "base/parallel.h"
#include "cu/random.h"
#include "data/blob.h"
#include "data/bytes.h"
#include "data/formats/format.h"
#include "data/image/raster.h"
#include "data/split.h"

enum { SURVEYED_FILES = 1024, CHECKED_FILES = 64, COMPARED_IMAGES = 1024 };

static void note_curves(Dataset *dataset) {
    const PixelConversion *conversion = &dataset->conversion;
    const Curve *curve = conversion->curves;
    if (conversion->curve_count > 1)
        dataset_note(dataset, "each channel's range of values is stretched over 256 levels");
    else if (conversion->curve_count)
        dataset_note(dataset, "pixel values from %g to %g are stretched over 256 levels%s", curve->values[0],
                     curve->values[curve->knots - 1], curve->knots > 2 ? ", with wide gaps between them narrowed" : "");
}

static bool is_open(const DataRequest *request) {
    return !request->test_only && (!request->conversion || request->may_refit);
}

bool survey_values(const ValueSample *sample, const DataRequest *request, bool first, Dataset *dataset, Error *error) {
    bool fits = first && is_open(request);
    if (fits) conversion_fit(&dataset->conversion, sample);
    if (first) note_curves(dataset);
    if (!fits && conversion_crushes(&dataset->conversion, sample))
        dataset_note(dataset, "some images use little of the model's range, 0 to %g, and will look nearly flat to it",
                     sample->white);
    return fits || conversion_check(&dataset->conversion, sample, error);
}

/* One file's part of the sample: some pixels, then the least and the greatest value of each channel. */
typedef struct {
    const Split *split;
    int32_t files;
    ValueSample *parts;
} Survey;

/* A 16-bit PNG or any TIFF. */
static bool may_be_deep(const char *path) {
    enum { PNG_DEPTH_AT = 24 };
    Head head = blob_head(path);
    if (BYTES_START_WITH(head.bytes, head.size, "\x89PNG")) return head.bytes[PNG_DEPTH_AT] == 16;
    return BYTES_START_WITH(head.bytes, head.size, "II") || BYTES_START_WITH(head.bytes, head.size, "MM");
}

/* Values that are not finite mean "no data", and count as the channel's least. */
static ValueSample sample_raster(const Raster *raster, size_t wanted, uint64_t key) {
    int32_t colours = raster_colours(raster), channels = colours > 1 && colours <= NORMALIZED_CHANNELS ? colours : 1;
    size_t area = (size_t)raster->shape.h * raster->shape.w, count = (size_t)larger((int64_t)wanted / channels, 1);
    ValueSample part = {NEW(double, (count + 2) * channels), count + 2, channels, raster->white};
    double *least = part.values + count * channels, *most = least + channels;
    for (int32_t c = 0; c < channels; c++) least[c] = INFINITY, most[c] = -INFINITY;
    for (size_t pixel = 0; pixel < area; pixel++)
        for (int32_t c = 0; c < colours; c++) {
            float value = raster->deep[pixel * raster->shape.c + c];
            int32_t own = channels > 1 ? c : 0;
            if (isfinite(value) && value < least[own]) least[own] = value;
            if (isfinite(value) && value > most[own]) most[own] = value;
        }
    for (int32_t c = 0; c < channels; c++)
        if (least[c] > most[c]) least[c] = most[c] = 0;
    for (size_t i = 0; i < count * channels; i++) {
        size_t pixel = random_draw(key, i / channels) % (size_t)larger((int64_t)area, 1);
        float value = raster->deep[pixel * raster->shape.c + i % larger(colours, 1)];
        part.values[i] = isfinite(value) ? value : least[i % channels];
    }
    return part;
}

/* A file that does not decode is reported later, or skipped. */
static void survey_file(int index, void *shared) {
    static const PixelConversion usual = {0};
    const Survey *survey = shared;
    const char *path = survey->split->originals.paths[(int64_t)index * survey->split->stored / survey->files];
    Raster raster;
    Error ignored;
    if (!may_be_deep(path) || !raster_read(path, 1, &usual, &raster, &ignored)) return;
    if (raster.deep) survey->parts[index] = sample_raster(&raster, SAMPLED_VALUES / survey->files, (uint64_t)index);
    raster_free(&raster);
}

/* Where the files differ in their channels, all values count as one channel. Of the files' extremes only the furthest
 * are kept, since so many would pass for a real share of the pixels. */
static ValueSample join_parts(const Survey *survey) {
    const ValueSample *end = survey->parts + survey->files;
    ValueSample whole = {0};
    size_t count = 0;
    for (const ValueSample *part = survey->parts; part < end; part++) {
        if (!part->values) continue;
        whole.channels = count == 0 || whole.channels == part->channels ? part->channels : 1;
        whole.white = fmax(whole.white, part->white);
        count += (part->pixels - 2) * part->channels;
    }
    if (whole.channels == 0) return whole;
    whole.pixels = count / whole.channels + 2;
    double *next = whole.values = NEW(double, whole.pixels *whole.channels), *least = next + count,
           *most = least + whole.channels;
    for (int c = 0; c < whole.channels; c++) least[c] = INFINITY, most[c] = -INFINITY;
    for (const ValueSample *part = survey->parts; part < end; part++) {
        size_t own = part->values ? (part->pixels - 2) * part->channels : 0;
        for (size_t i = 0; i < own; i++) *next++ = part->values[i];
        for (int c = 0; part->values && c < part->channels; c++) {
            least[c % whole.channels] = fmin(least[c % whole.channels], part->values[own + c]);
            most[c % whole.channels] = fmax(most[c % whole.channels], part->values[own + part->channels + c]);
        }
        free(part->values);
    }
    return whole;
}

bool survey_files(const DataRequest *request, Dataset *dataset, Error *error) {
    bool first = true, fine = true;
    for (int i = 0; i < SPLITS && fine; i++) {
        const Split *split = dataset_split(dataset, i);
        bool unused = request->test_only && dataset->test.count > 0 && split != &dataset->test;
        if (!split->originals.paths || split->stored == 0 || unused) continue;
        Survey survey = {
            split, (int32_t)smaller(split->stored, first && is_open(request) ? SURVEYED_FILES : CHECKED_FILES), NULL};
        survey.parts = NEW(ValueSample, survey.files);
        parallel_for(survey.files, survey_file, &survey);
        ValueSample sample = join_parts(&survey);
        fine = !sample.values || survey_values(&sample, request, first, dataset, error);
        free(sample.values);
        free(survey.parts);
        first = false;
    }
    return fine;
}

bool survey_variety(const Split *split, Error *error) {
    enum { FEWEST_JUDGED = 5 };
    int32_t count = split->slots ? split->stored : (int32_t)smaller(split->stored, COMPARED_IMAGES);
    size_t bytes = (size_t)split->slot_bytes;
    uint8_t *fetched = NEW(uint8_t, 2 * bytes);
    bool same = count >= FEWEST_JUDGED;
    for (int32_t i = 0; i < count && same; i++) {
        Extent extent;
        Error ignored;
        if (split->slots) same = memcmp(split->slots, split->slots + i * bytes, bytes) == 0;
        else
            same = split_fetch(split, (int32_t)((int64_t)i * split->stored / count), fetched + (i > 0) * bytes, &extent,
                               &ignored) &&
                   (i == 0 || memcmp(fetched, fetched + bytes, bytes) == 0);
    }
    free(fetched);
    return !same || fail(error, "its pixels do not vary: as the model sees them, all training images are the same, so "
                                "nothing can be learnt");
}

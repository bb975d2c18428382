#include "cli/report/mistakes.h"

#include "base/counting.h"
#include "base/text.h"
#include "base/utf8.h"
#include "cli/report/page.h"
#include "data/split.h"

#include <math.h>
#include <string.h>

enum { MOST_MISTAKES = 24, LONGEST_SIDE = 128, BMP_HEADER_BYTES = 26 };

static bool has_class(const Dataset *dataset, int32_t sample, int32_t index) {
    int64_t label = dataset->test.labels[sample % dataset->test.stored];
    return dataset->label_sets ? dataset->label_sets[label * dataset->class_count + index] : label == index;
}

/* The surest wrong answer about an image, with the probability that it was given. Of a right image, 0. */
static Prediction mistake_of(const Dataset *dataset, const Evaluation *score, int32_t sample) {
    const Prediction *predictions = score->predictions + (int64_t)sample * score->top;
    Prediction mistake = {0};
    if (!dataset->label_sets) return has_class(dataset, sample, predictions->index) ? mistake : *predictions;
    for (const Prediction *one = predictions; one < predictions + score->top; one++) {
        float wrong = has_class(dataset, sample, one->index) ? 1 - one->probability : one->probability;
        if (wrong > 0.5F && wrong > mistake.probability) mistake = (Prediction){one->index, wrong};
    }
    return mistake;
}

/* The mean of a square of pixels. */
static uint8_t reduced(const uint8_t *pixels, ImageShape shape, int factor, int y, int x, int channel) {
    int64_t sum = 0, count = 0;
    for (int64_t row = (int64_t)y * factor; row < smaller((y + 1LL) * factor, shape.h); row++)
        for (int64_t column = (int64_t)x * factor; column < smaller((x + 1LL) * factor, shape.w); column++, count++)
            sum += pixels[(row * shape.w + column) * shape.c + (shape.c == 3 ? channel : 0)];
    return (uint8_t)(sum / larger(count, 1));
}

/* BMP has its rows from the bottom up, each a multiple of four bytes of blue, green and red. */
static void draw_picture(const uint8_t *pixels, ImageShape shape, FILE *page) {
    int factor = (int)divide_up(larger(shape.h, shape.w), LONGEST_SIDE);
    int height = (int)divide_up(shape.h, factor), width = (int)divide_up(shape.w, factor),
        pitch = (int)round_up(3LL * width, 4);
    size_t size = BMP_HEADER_BYTES + (size_t)height * (size_t)pitch;
    const uint8_t header[BMP_HEADER_BYTES] = {'B',
                                              'M',
                                              (uint8_t)size,
                                              (uint8_t)(size >> 8),
                                              [10] = BMP_HEADER_BYTES,
                                              [14] = 12,
                                              [18] = (uint8_t)width,
                                              [20] = (uint8_t)height,
                                              [22] = 1,
                                              [24] = 24};
    uint8_t *bmp = memcpy(NEW(uint8_t, size), header, sizeof header);
    for (int y = 0; y < height; y++)
        for (int i = 0; i < 3 * width; i++)
            bmp[BMP_HEADER_BYTES + (height - 1 - y) * pitch + i] = reduced(pixels, shape, factor, y, i / 3, 2 - i % 3);
    char *text = base64_encode(bmp, size);
    fprintf(page, "<img alt=\"\" style=\"width:100%%%s\" src=\"data:image/bmp;base64,%s\">\n",
            factor == 1 ? ";image-rendering:pixelated" : "", text);
    free(text);
    free(bmp);
}

static void draw_test_image(const Split *split, int32_t index, FILE *page) {
    uint8_t *slot = NEW(uint8_t, (size_t)split->slot_bytes);
    Extent extent;
    Error ignored; /* a file that has gone since it was scored keeps its caption */
    if (split->slots) draw_picture(split->slots + (size_t)index * (size_t)split->slot_bytes, split->shape, page);
    else if (split_fetch(split, index, slot, &extent, &ignored)) draw_picture(slot, split->shape, page);
    free(slot);
}

static void draw_caption(const Dataset *dataset, int32_t sample, Prediction mistake, FILE *page) {
    const char *name = mistake.index < dataset->class_count ? dataset->class_names[mistake.index] : "no class";
    double percent = 100 * (double)mistake.probability;
    int32_t index = sample % dataset->test.stored;
    char *what =
        dataset->label_sets
            ? heap_format("%s %s (%.0f%%)", has_class(dataset, sample, mistake.index) ? "missed" : "wrongly found",
                          name, percent)
            : heap_format("%s, taken for %s (%.0f%%)", dataset->class_names[dataset->test.labels[index]], name,
                          percent);
    char *where =
        dataset->image_names ? heap_copy(dataset->image_names[index]) : heap_format("scored image %d", index + 1);
    page_element(page, "div", utf8_make_plain(what));
    page_element(page, "small style=\"color:#66707e\"", utf8_make_plain(where));
    free(what);
    free(where);
}

void mistakes_draw(const Dataset *dataset, const Evaluation *score, FILE *page) {
    int32_t samples = (int32_t)score->samples, count = (int32_t)smaller(samples, MOST_MISTAKES);
    float *confidences = NEW(float, (size_t)samples);
    for (int32_t i = 0; i < samples; i++) confidences[i] = fmaxf(mistake_of(dataset, score, i).probability, 0);
    Prediction surest[MOST_MISTAKES];
    predictions_choose(confidences, samples, count, surest);
    free(confidences);
    if (!(surest[0].probability > 0)) return;

    page_element(page, "h2", "The most confident mistakes");
    fputs("<div style=\"display:grid;grid-template-columns:repeat(auto-fill,minmax(9rem,1fr));gap:1rem;font-size:13px;"
          "overflow-wrap:anywhere\">\n",
          page);
    for (int i = 0; i < count && surest[i].probability > 0; i++) {
        fputs("<div>", page);
        draw_test_image(&dataset->test, surest[i].index % dataset->test.stored, page);
        draw_caption(dataset, surest[i].index, mistake_of(dataset, score, surest[i].index), page);
        fputs("</div>\n", page);
    }
    fputs("</div>\n", page);
}

/* The naive reference takes the reference's random choices, which are then held to the properties that training needs.
 */
#include "cu/input.h"
#include "cu/input_view.h"
#include "tests/cu/naive.h"
#include "tests/shim/families.h"

typedef struct {
    ImageShape shape;
    int rows;
    Pick pick;
    int augment;
    const char *words; /* dense roomy short empty mixup cutmix */
} InputCase;

enum { STORED = 23, SAMPLES = 100, ALL = AUGMENT_CROP | AUGMENT_FLIP | AUGMENT_RESIZED_CROP };
enum { MORE = AUGMENT_VFLIP | AUGMENT_ROTATE | AUGMENT_COLOR | AUGMENT_ERASE | AUGMENT_SHIFT | AUGMENT_ALT_FLIP };

/* A trial cannot hold a table of addresses, so PICK_ROW is left to tests/data/loader.c. */
static const InputCase cases[] = {
    {{3, 9, 11}, 5, PICK_SHUFFLED, ALL, "roomy short"},
    {{1, 28, 28}, 7, PICK_SHUFFLED, 0, ""},
    {{1, 28, 28}, 3, PICK_IN_ORDER, 0, "dense short"},
    {{3, 5, 7}, 6, PICK_SHUFFLED, AUGMENT_CROP | AUGMENT_FLIP, "dense"},
    {{3, 32, 32}, 9, PICK_SHUFFLED, AUGMENT_CROP | AUGMENT_FLIP, ""},
    {{3, 70, 61}, 2, PICK_IN_ORDER, AUGMENT_RESIZED_CROP | AUGMENT_FLIP, "roomy"},
    {{3, 70, 61}, 3, PICK_IN_ORDER, 0, "short"},
    {{11, 4, 3}, 4, PICK_IN_ORDER, AUGMENT_RESIZED_CROP, ""},
    {{19, 3, 2}, 4, PICK_SHUFFLED, AUGMENT_FLIP, ""},
    {{3, 4, 4}, 2, PICK_SHUFFLED, ALL, "empty"},
    {{3, 19, 22}, 7, PICK_IN_ORDER, ALL | MORE, "roomy mixup short"},
    {{3, 12, 9}, 6, PICK_SHUFFLED, AUGMENT_VFLIP | AUGMENT_COLOR | AUGMENT_ERASE, "dense cutmix"},
    {{1, 17, 16}, 5, PICK_IN_ORDER, AUGMENT_CROP | MORE, "mixup cutmix"},
};

static void take_images(Trial *trial, InputArgs *args, bool roomy) {
    ImageShape shape = args->shape;
    Extent extents[STORED];
    int32_t labels[STORED];
    for (int i = 0; i < STORED; i++) {
        extents[i] = (Extent){shape.h + i % 3 * shape.h / 2, shape.w + i % 4 * shape.w / 3};
        labels[i] = 1000 + 7 * i;
    }
    args->slot_bytes = (roomy ? 4 : 1) * image_values(shape);
    args->pixels = trial_bytes(trial, "pixels", STORED * args->slot_bytes, 256);
    args->labels = trial_tensor(trial, "labels", VALUE_BYTE, sizeof labels, labels);
    if (roomy) args->extents = trial_tensor(trial, "extents", VALUE_BYTE, sizeof extents, extents);
}

static void lay_out(Trial *trial, int index) {
    InputCase row = cases[index];
    ImageShape shape = row.shape;
    trial_name(trial, "%d of %dx%dx%d, pick %d, augment %d: %s", row.rows, shape.c, shape.h, shape.w, row.pick,
               row.augment, row.words);
    int32_t pitch = has_word(row.words, "dense") ? shape.c : (int32_t)round_up(shape.c, VECTOR);
    InputArgs args = {
        .samples = SAMPLES,
        .stored = STORED,
        .pick = row.pick,
        .augment = row.augment,
        .mixing = {has_word(row.words, "mixup") ? 0.8F : 0, has_word(row.words, "cutmix") ? 1 : 0},
        .shape = shape,
        .layout = {row.rows, pitch, (int32_t)round_up(shape.h * shape.w * pitch, VECTOR), trial->precision}};
    for (int c = 0; c < NORMALIZED_CHANNELS; c++) {
        args.normalization.mean[c] = 0.3F + 0.02F * (float)c;
        args.normalization.std[c] = 0.2F + 0.03F * (float)c;
    }
    take_images(trial, &args, has_word(row.words, "roomy"));
    args.step = trial_step(trial, row.rows, row.words);
    /* A box's corner is good to a few millionths of its size, and the noise in the images is steep. */
    double tolerance = trial_rounding(trial) + (row.augment & (AUGMENT_RESIZED_CROP | MORE) ? 5e-4 : 1e-6);
    args.out = trial_output(trial, "images", trial_type(trial), row.rows * args.layout.image_pitch, tolerance);
    args.out_labels = trial_output(trial, "batch labels", VALUE_BYTE, row.rows * (int)sizeof(int32_t), 0);
    if (mixing_is_on(args.mixing)) args.out_mixed = trial_output(trial, "mixed labels", VALUE_FP32, 2 * row.rows, 1e-5);
    input_launch(trial_launches(trial), &args);
}

static double triangle(int input, double output, double start, double scale) {
    return fmax(0, 1 - fabs(input + 0.5 - start - (output + 0.5) * scale) / fmax(scale, 1));
}

/* One axis of a rotated pixel's way back: the black beyond an edge is blended in. */
static double within_side(double *at, int size) {
    double outside = fmax(fmax(-*at, *at - (size - 1)), 0);
    *at = fmin(fmax(*at, 0), size - 1);
    return fmax(1 - outside, 0);
}

static double naive_level(const InputArgs *args, const ImageView *view, double y, double x, int c) {
    ImageShape shape = args->shape;
    y = shape.h - 1 - fabs(shape.h - 1 - fabs(y + view->slide_y)),
    x = shape.w - 1 - fabs(shape.w - 1 - fabs(x + view->slide_x));
    if (args->augment & AUGMENT_ROTATE) {
        double down = y - (shape.h - 1) / 2.0, right = x - (shape.w - 1) / 2.0;
        double angle = atan2(down, right) + atan2f(view->sine, view->cosine), radius = hypot(down, right);
        y = (shape.h - 1) / 2.0 + radius * sin(angle), x = (shape.w - 1) / 2.0 + radius * cos(angle);
    }
    double cover = within_side(&y, shape.h) * within_side(&x, shape.w);
    y = view->shift_y + (view->vflip ? shape.h - 1 - y : y);
    x = view->shift_x + (view->flip ? shape.w - 1 - x : x);
    cover *= within_side(&y, shape.h) * within_side(&x, shape.w);
    double sum = 0, total = 0;
    for (int row = 0; row < view->extent.h; row++) {
        double down = triangle(row, y, view->box.top, view->box.h / (double)shape.h);
        for (int column = 0; down > 0 && column < view->extent.w; column++) {
            double weight = down * triangle(column, x, view->box.left, view->box.w / (double)shape.w);
            sum += weight * view->pixels[(row * view->extent.w + column) * shape.c + c];
            total += weight;
        }
    }
    return cover * sum / total;
}

static double naive_grey(ImageShape shape, const double *pixel) {
    return shape.c == 3 ? 0.2989 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2] : pixel[0];
}

/* One change after another, each to the whole image. */
static void naive_jitter(ImageShape shape, Jitter jitter, double *levels) {
    for (int turn = 0; turn < JITTERS; turn++) {
        double mean = 0;
        for (int i = 0; i < GREY_SAMPLES; i++) {
            int y = (int)((floor((double)i / GREY_GRID) + 0.5) * shape.h / GREY_GRID),
                x = (int)((i % GREY_GRID + 0.5) * shape.w / GREY_GRID);
            mean += naive_grey(shape, levels + (y * shape.w + x) * shape.c) / GREY_SAMPLES;
        }
        for (double *pixel = levels; pixel < levels + image_values(shape); pixel += shape.c) {
            double other = (double[]){0, mean, naive_grey(shape, pixel)}[jitter.order[turn]],
                   factor = jitter.factors[turn];
            for (int c = 0; c < shape.c; c++) pixel[c] = fmin(fmax(factor * pixel[c] + (1 - factor) * other, 0), 255);
        }
    }
}

static bool is_inside(Rectangle box, Index at) {
    return at.h >= box.top && at.h < box.top + box.h && at.w >= box.left && at.w < box.left + box.w;
}

/* HWC, for free(). */
static double *naive_image(const InputArgs *args, int row, int32_t *label) {
    const Shape shape = {1, args->shape.h, args->shape.w, args->shape.c};
    ImageView view = {0};
    view_choose(&view, args, args->augment, row);
    *label = args->labels[view.slot];
    double *values = reference_alloc(shape_values(shape), sizeof *values);
    for (int i = 0; i < shape_values(shape); i++)
        values[i] = naive_level(args, &view, unflat(shape, i).h, unflat(shape, i).w, i % shape.c);
    if (args->augment & AUGMENT_COLOR) naive_jitter(args->shape, view.jitter, values);
    for (int i = 0; i < shape_values(shape); i++) {
        int pair = shape.c > NORMALIZED_CHANNELS ? 0 : i % shape.c;
        values[i] = (values[i] / 255 - args->normalization.mean[pair]) / args->normalization.std[pair];
        if (is_inside(view.erased, unflat(shape, i))) values[i] = 0;
    }
    return values;
}

static void naive_mix(const InputArgs *args, int row, double *values) {
    const Shape shape = {1, args->shape.h, args->shape.w, args->shape.c};
    Mix mix = draw_mix(args->step, args->mixing, args->shape);
    double *others = naive_image(args, view_partner(args->step, row), &args->out_mixed[row].label), shares = 0;
    for (int i = 0; i < shape_values(shape); i++) {
        double share = mix.cuts ? (double)is_inside(mix.pasted, unflat(shape, i)) : mix.share;
        values[i] = (1 - share) * values[i] + share * others[i];
        shares += share;
    }
    args->out_mixed[row].share = (float)(shares / (double)shape_values(shape));
    free(others);
}

static void naive(const void *arguments) {
    const InputArgs *args = arguments;
    InputLayout layout = args->layout;
    for (int row = 0; row < layout.rows; row++) {
        args->out_labels[row] = 0;
        if (args->out_mixed) args->out_mixed[row] = (MixedLabel){0};
        double *values = row < args->step->samples ? naive_image(args, row, &args->out_labels[row]) : NULL;
        if (values && args->out_mixed) naive_mix(args, row, values);
        for (int i = 0; i < layout.image_pitch; i++) {
            Index at = unflat((Shape){1, args->shape.h, args->shape.w, layout.channel_pitch}, i);
            bool counts = values && at.n == 0 && at.c < args->shape.c;
            naive_store(args->out, layout.precision, row * layout.image_pitch + i,
                        counts ? values[(at.h * args->shape.w + at.w) * args->shape.c + at.c] : 0);
        }
        free(values);
    }
}

static const Family input_family = {"input", COUNT_OF(cases), lay_out, naive};

FAMILY_TESTS(input)
SHIM_PORTABLE(input)

TEST(an_epoch_takes_every_sample_once) {
    static const int32_t counts[] = {1, 2, 3, 16, 17, 1000, 60000, 65537};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        bool *seen = reference_alloc(counts[i], sizeof *seen);
        for (int32_t place = 0; place < counts[i]; place++) {
            int32_t sample = order_sample(5, i, counts[i], place);
            CHECK(sample >= 0 && sample < counts[i] && !seen[sample]);
            seen[sample] = true;
        }
        free(seen);
    }
}

/* Class folders are stored class by class, so any trace of the stored order would fill a batch with one class. */
TEST(an_order_is_unrelated_to_its_neighbours_and_to_other_epochs_and_seeds) {
    enum { COUNT = 50000, CLASS = COUNT / 10 };
    int same[4] = {0};
    for (int32_t place = 1; place < COUNT; place++) {
        int32_t others[] = {place, order_sample(1, 0, COUNT, place - 1), order_sample(1, 1, COUNT, place),
                            order_sample(2, 0, COUNT, place)};
        for (int i = 0; i < 4; i++) same[i] += order_sample(1, 0, COUNT, place) / CLASS == others[i] / CLASS;
    }
    for (int i = 0; i < 4; i++) CHECK_NEAR((double)same[i] / COUNT, 0.1, 0.006);
}

static ImageView choose(StepState step, Pick pick, int32_t row) {
    static const uint8_t pixel;
    static const int32_t labels[5000];
    ImageView view = {0};
    InputArgs args = {&pixel,       labels, .samples = 5000, .stored = 5000, .pick = pick, .shape = {3, 60, 80},
                      .step = &step};
    view_choose(&view, &args, ALL, row);
    return view;
}

TEST(a_view_depends_on_its_place_in_the_global_batch_and_not_on_the_worker) {
    ImageView alone = choose((StepState){.step = 3, .first_sample = 300}, PICK_SHUFFLED, 45);
    ImageView shared = choose((StepState){.step = 3, .first_sample = 300, .first_position = 40}, PICK_SHUFFLED, 5);
    CHECK(alone.slot == order_sample(0, 0, 5000, 345) && shared.slot == alone.slot && shared.box.w == alone.box.w);
    CHECK(choose((StepState){.step = 4, .first_sample = 300}, PICK_SHUFFLED, 45).box.w != alone.box.w);
    CHECK_EQUAL(choose((StepState){.first_sample = 300, .first_position = 40}, PICK_IN_ORDER, 5).slot, 345);
}

TEST(augmentations_cover_their_ranges_evenly) {
    enum { DRAWS = 4500, SHIFTS = 2 * CROP_PADDING + 1 };
    int flips = 0, shifts[SHIFTS][SHIFTS] = {0};
    double area = 0;
    for (int row = 0; row < DRAWS; row++) {
        ImageView view = choose((StepState){.seed = 9}, PICK_IN_ORDER, row);
        CropBox box = view.box;
        CHECK(box.top >= 0 && box.left >= 0 && box.top + box.h < 60.001 && box.left + box.w < 80.001);
        CHECK(box.w / box.h > 0.749 && box.w / box.h < 1.334 && box.w * box.h > 0.0799 * 60 * 80);
        area += box.w * box.h / (60 * 80);
        flips += view.flip;
        shifts[view.shift_y + CROP_PADDING][view.shift_x + CROP_PADDING]++;
    }
    CHECK_NEAR(area / DRAWS, 0.43, 0.015); /* as torchvision's, for an image of 3:4 */
    CHECK_NEAR((double)flips / DRAWS, 0.5, 0.025);
    for (int y = 0; y < SHIFTS; y++)
        for (int x = 0; x < SHIFTS; x++) CHECK_NEAR(shifts[y][x], (double)DRAWS / (SHIFTS * SHIFTS), 28);
}

TEST(an_alternating_flip_changes_sides_every_epoch) {
    int first_flips = 0;
    for (int32_t image = 0; image < 2000; image++) {
        bool first = draw_alternating_flip(&(StepState){.seed = 3}, image);
        CHECK(draw_alternating_flip(&(StepState){.seed = 3, .step = 70, .epoch = 1}, image) != first);
        CHECK(draw_alternating_flip(&(StepState){.seed = 3, .step = 95, .epoch = 2}, image) == first);
        first_flips += first;
    }
    CHECK_NEAR(first_flips, 1000, 80);
}

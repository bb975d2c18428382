#include "base/counting.h"
#include "base/heap.h"
#include "tests/data/pictures.h"
#include "tests/data/zips.h"

typedef enum { NHWC, NCHW, FLAT, COLUMN } Layout;

typedef struct {
    const char *type; /* as NumPy spells it */
    Layout layout;
    bool fortran, one_hot, deflated;
    double scale;
} Style;

static const ImageShape SHAPE = {3, 8, 6};

static void put_value(FILE *file, const char *type, double value) {
    union {
        uint64_t bits;
        double wide;
        float single;
    } stored = {type[1] == 'f' ? 0 : (uint64_t)(int64_t)value};
    if (type[1] == 'f' && type[2] == '8') stored.wide = value;
    if (type[1] == 'f' && type[2] == '4') stored.single = value < 1e38 ? (float)value : INFINITY;
    (type[0] == '>' ? put_big : put_little)(file, stored.bits, type[2] - '0');
}

static FILE *begin_array(Member *member, const char *type, bool fortran, const int *sizes, int rank) {
    FILE *file = open_memstream(&member->bytes, &member->size);
    fwrite("\x93NUMPY\1\0\x76\0", 1, 10, file);
    fprintf(file, "{'descr': '%s', 'fortran_order': %s, 'shape': (", type, fortran ? "True" : "False");
    for (int i = 0; i < rank; i++) fprintf(file, "%d, ", sizes[i]);
    fprintf(file, "), }%*s\n", (int)(123 - ftell(file)), "");
    return file;
}

static void make_images(Member *member, Style style, int first, int count) {
    int sizes[][4] = {[NHWC] = {count, SHAPE.h, SHAPE.w, SHAPE.c},
                      [NCHW] = {count, SHAPE.c, SHAPE.h, SHAPE.w},
                      [FLAT] = {count, image_values(SHAPE), 1, 1},
                      [COLUMN] = {count, image_values(SHAPE), 1, 1}};
    FILE *file = begin_array(member, style.type, style.fortran, sizes[style.layout],
                             style.layout == FLAT     ? 2
                             : style.layout == COLUMN ? 3
                                                      : 4);
    const int *walked = sizes[style.layout == NHWC ? NHWC : NCHW];
    for (int i = 0; i < count * image_values(SHAPE); i++) {
        int at[4];
        for (int step = 0, rest = i; step < 4; step++) {
            int axis = style.fortran ? step : 3 - step;
            at[axis] = rest % walked[axis];
            rest /= walked[axis];
        }
        int level = style.layout == NHWC ? sample_level(first + at[0], at[1], at[2], at[3])
                                         : sample_level(first + at[0], at[2], at[3], at[1]);
        put_value(file, style.type, level * style.scale);
    }
    fclose(file);
}

static void make_labels(Member *member, Style style, int first, int count) {
    int columns = style.one_hot ? SAMPLE_CLASSES : 1;
    FILE *file =
        begin_array(member, style.type, false, (int[]){count, columns}, style.layout == NHWC && !style.one_hot ? 1 : 2);
    for (int n = first; n < first + count; n++)
        for (int i = 0; i < columns; i++)
            put_value(file, style.type, style.one_hot ? sample_label(n) == i : sample_label(n));
    fclose(file);
}

static void write_npz(const char *path, Style style, const char *const names[4]) {
    Member members[4];
    for (int i = 0; i < 4; i++) {
        members[i].name = names[i];
        (i % 2 ? make_labels : make_images)(&members[i], style, i < 2 ? 0 : 10, i < 2 ? 10 : 5);
    }
    write_zip(path, members, 4, style.deflated);
    for (int i = 0; i < 4; i++) free(members[i].bytes);
}

static const char *const KERAS[] = {"x_train.npy", "y_train.npy", "x_test.npy", "y_test.npy"};
static const Style PLAIN = {.type = "|u1", .scale = 1};

static void check_npz(const char *path, Style style, const char *const names[4]) {
    write_npz(path, style, names);
    const Dataset *dataset = open_set(path, SHAPE);
    check_samples(&dataset->train, 0, 10);
    check_samples(&dataset->test, 10, 5);
}

TEST(npz_gives_the_same_for_every_type_and_order) {
    static const char *const types[] = {"|u1", "<i2", ">u2", "<i4", ">i4", "<i8", "<u8", "<f4", ">f8"};
    for (int i = 0; i < COUNT_OF(types); i++)
        for (int form = 0; form < 5; form++)
            check_npz("a.npz", (Style){.type = types[i], .layout = form / 2, .fortran = form % 2, .scale = 1}, KERAS);
    check_npz("a.npz", (Style){.type = "<f4", .one_hot = true, .scale = 1 / 255.0}, KERAS);
    check_npz("no extension", PLAIN,
              (const char *[]){"train_images.npy", "train_labels.npy", "X_val.npy", "Y_val.npy"});
}

TEST(npz_is_read_compressed_and_its_damage_is_noticed) {
    check_npz("a.npz", (Style){.type = "|u1", .deflated = true, .scale = 1}, KERAS);
    write_npz("a.npz", PLAIN, KERAS);
    FILE *file = fopen("a.npz", "r+b");
    CHECK(file && fseek(file, 500, SEEK_SET) == 0 && fputc(0, file) == 0 && fclose(file) == 0);
    check_refused("a.npz", SHAPE, "x_train.npy: it is damaged");
}

TEST(a_column_of_values_is_a_flat_row) {
    check_npz("a.npz", (Style){.type = "|u1", .layout = COLUMN, .scale = 1}, KERAS);
}

TEST(arrays_of_any_range_keep_their_contrast) {
    static const Style styles[] = {
        {.type = "<f4", .scale = 1e-6}, {.type = "<f8", .scale = -3}, {.type = "<u2", .scale = 16}};
    for (int i = 0; i < COUNT_OF(styles); i++) {
        write_npz("a.npz", styles[i], KERAS);
        const Dataset *dataset = open_set("a.npz", SHAPE);
        const Curve *curve = dataset->conversion.curves;
        CHECK(dataset->conversion.curve_count == 1 && curve->knots == 2);
        CHECK(memchr(dataset->train.slots, 0, 10 * image_values(SHAPE)) &&
              memchr(dataset->train.slots, 255, 10 * image_values(SHAPE)));
        double part =
            (sample_level(10, 0, 0, 0) * styles[i].scale - curve->values[0]) / (curve->values[1] - curve->values[0]);
        CHECK_NEAR(dataset->test.slots[0], 255 * part, 0.51);
    }
}

TEST(arrays_may_be_multi_label) {
    write_npz("a.npz", (Style){.type = "|u1", .one_hot = true, .scale = 1}, KERAS);
    const Dataset *dataset = open_request((DataRequest){.path = "a.npz", .shape = SHAPE, .multi_label = true});
    CHECK_EQUAL(dataset->class_count, SAMPLE_CLASSES);
    for (int i = 0; i < 5 * SAMPLE_CLASSES; i++)
        CHECK_EQUAL(dataset->label_sets[dataset->test.labels[i / 3] * SAMPLE_CLASSES + i % 3],
                    sample_label(10 + i / 3) == i % 3);
}

TEST(a_stray_npz_does_not_hide_class_folders) {
    for (int n = 0; n < 6; n++)
        write_png((char[]){'s', '/', 'p', '/', (char)('a' + n % 3), '/', (char)('0' + n), 0}, n, SHAPE, PNG_PLAIN);
    static const char *const places[][2] = {{"s/p", "s/p/a.npz"}, {"s", "s/a.npz"}};
    for (int i = 0; i < COUNT_OF(places); i++) {
        write_npz(places[i][1], PLAIN, (const char *[]){"mean.npy", "std.npy", "a.npy", "b.npy"});
        CHECK_CONTAINS(open_set(places[i][0], SHAPE)->format, "class folders");
        check_note(open_set(places[i][0], SHAPE), "a.npz");
        write_npz(places[i][1], PLAIN, KERAS);
        check_refused(places[i][0], SHAPE, "more than one data set");
        CHECK_CONTAINS(open_request((DataRequest){.path = places[i][0], .shape = SHAPE, .labels = "none"})->format,
                       "class folders");
        remove(places[i][1]);
    }
}

TEST(npz_faults_are_named) {
    write_npz("a.npz", (Style){.type = "<f4", .scale = -1}, KERAS);
    check_request_refused((DataRequest){.path = "a.npz", .shape = SHAPE, .test_only = true},
                          "x_test.npy: most of its pixels lie outside 0 to");
    write_npz("a.npz", (Style){.type = "<f4", .scale = 1e300}, KERAS);
    check_refused("a.npz", SHAPE, "x_train.npy: image 0 has the value inf");
    write_npz("a.npz", (Style){.type = "<U1", .scale = 1}, KERAS);
    check_refused("a.npz", SHAPE, "its dtype, <U1, is not a plain number");
    write_npz("a.npz", PLAIN, (const char *[]){"arr_0.npy", "arr_1.npy", "arr_2.npy", "arr_3.npy"});
    check_refused("a.npz", SHAPE, "found arr_0.npy arr_1.npy");
    write_npz("a.npz", PLAIN, (const char *[]){"x_train.npy", "y_train.npy", "x_test.npy", "other.npy"});
    check_refused("a.npz", SHAPE, "x_test.npy: its labels are missing");
    cut_file("a.npz", 30);
    check_refused("a.npz", SHAPE, "cut short");
}

#include "base/counting.h"
#include "tests/data/samples.h"

static const ImageShape SHAPE = {1, 3, 3};

/* Each part is a format or plain text; NULL means the usual. */
typedef struct {
    const char *start, *title, *delimiter, *newline, *row_start, *cell, *end;
    const char *label_title; /* NULL for no header */
    bool label_last, named_labels, utf16;
    double scale;
} Dialect;

static const char *or_else(const char *text, const char *usual) { return text ? text : usual; }

static void put_text(FILE *file, const Dialect *dialect, const char *text) {
    for (; *text; text++) put_little(file, (uint8_t)*text, dialect->utf16 ? 2 : 1);
}

/* The header is row -1. */
static void put_row(FILE *file, const Dialect *dialect, int row) {
    static const char *const names[] = {"\"an \"\"ant\"\", small\"", "bee", "cat"};
    put_text(file, dialect, row < 0 && dialect->row_start ? "," : or_else(dialect->row_start, ""));
    for (int i = 0; i < 10; i++) {
        int pixel = dialect->label_last ? i : (i + 9) % 10;
        double value = pixel == 9 ? sample_label(row)
                                  : sample_level(row, pixel / 3, pixel % 3, 0) * (dialect->scale ? dialect->scale : 1);
        char cell[64];
        if (row < 0)
            snprintf(cell, sizeof cell, pixel == 9 ? dialect->label_title : or_else(dialect->title, "pixel%d"), pixel);
        else
            snprintf(cell, sizeof cell,
                     pixel == 9 && dialect->named_labels ? names[sample_label(row)] : or_else(dialect->cell, "%g"),
                     value);
        if (*or_else(dialect->delimiter, "") == ';' && strchr(cell, '.')) *strchr(cell, '.') = ',';
        put_text(file, dialect, cell);
        put_text(file, dialect, i < 9 ? or_else(dialect->delimiter, ",") : or_else(dialect->newline, "\n"));
    }
}

static void write_csv(const char *path, const Dialect *dialect, int first, int count) {
    FILE *file = create_file(path);
    if (dialect->utf16) put_little(file, 0xfeff, 2);
    put_text(file, dialect, or_else(dialect->start, ""));
    if (dialect->label_title) put_row(file, dialect, -1);
    for (int n = first; n < first + count; n++) put_row(file, dialect, n);
    put_text(file, dialect, or_else(dialect->end, ""));
    fclose(file);
}

TEST(csv_gives_the_same_in_every_dialect) {
    static const Dialect dialects[] = {
        {.label_title = "label"},
        {.label_title = NULL},
        {.label_last = true},
        {.label_title = "Class", .label_last = true},
        {.label_title = "animal", .named_labels = true},
        {.label_last = true, .named_labels = true},
        {.label_title = "label", .title = "%d"},
        {.label_title = "label", .row_start = "77,"},
        {.label_title = "label", .start = "\xef\xbb\xbf", .newline = "\r\n", .delimiter = ";"},
        {.start = "\xef\xbb\xbf", .newline = "\r"},
        {.label_title = "label", .start = "sep=;\nDigits, by hand;;;;;;;;;\n\n", .delimiter = ";", .scale = 1 / 255.0},
        {.label_title = "label",
         .start = "# made by a script\nExport,2026\n,,,,,,,,,\n",
         .newline = "\n\n",
         .end = ",,,\n"},
        {.label_title = "\"label\"", .cell = "\"%g\"", .newline = ",,\n"},
        {.label_title = "label", .delimiter = "\t", .utf16 = true, .newline = "\r\n"},
        {.label_title = " label", .delimiter = " , ", .cell = "%.1f"},
        {.delimiter = " ", .cell = "%.18e"},
    };
    for (int i = 0; i < COUNT_OF(dialects); i++) {
        printf("dialect %d\n", i);
        write_csv("set/mnist_train.csv", &dialects[i], 0, 30);
        write_csv("set/Test data.CSV", &dialects[i], 30, 4);
        const Dataset *dataset = open_set("set", SHAPE);
        check_samples(&dataset->train, 0, 30);
        check_samples(&dataset->test, 30, 4);
        CHECK_CONTAINS(dataset->class_names[0], dialects[i].named_labels ? "an \"ant\", small" : "0");
    }
}

TEST(csv_pixels_go_by_their_numbers_and_remarks_are_ignored) {
    create_text("test.csv", "# file,p10,label,p11,p8,p9,note\na.png,30,1,40,10,20,good\nb.png,3,0,4,1,2,\n");
    const Split *split = &open_request((DataRequest){.path = "test.csv", .shape = {1, 2, 2}, .test_only = true})->test;
    CHECK(split->count == 2 && split->labels[0] == 1 &&
          memcmp(split->slots, (uint8_t[]){10, 20, 30, 40, 1, 2, 3, 4}, 8) == 0);
}

TEST(csv_without_a_labelled_test_file_holds_one_out) {
    write_csv("set/train.csv", &(Dialect){.label_title = "label"}, 0, 30);
    create_text("set/test.csv", "a,b,c,d,e,f,g,h,i\n9,2,3,4,5,6,7,8,9\n");
    create_text("set/sample_submission.csv", "ImageId,Label\n1,0\n");
    check_note(open_set("set", SHAPE), "test.csv has no labels");
    CHECK_EQUAL(open_set("set", SHAPE)->test.count, 3);
    CHECK_EQUAL(open_set("set/train.csv", SHAPE)->test.count, 3);
}

TEST(csv_colour_is_read_in_planes_or_side_by_side) {
    const ImageShape colour = {3, 12, 12};
    for (int planar = 0; planar < 2; planar++) {
        FILE *file = create_file("test.csv");
        for (int n = 0; n < 6; n++) {
            fprintf(file, "\n%d", sample_label(n));
            for (int i = 0; i < image_values(colour); i++)
                fprintf(file, ",%d",
                        planar ? sample_level(n, i / 12 % 12, i % 12, i / 144)
                               : sample_level(n, i / 36, i / 3 % 12, i % 3));
        }
        fclose(file);
        check_samples(&open_request((DataRequest){.path = "test.csv", .shape = colour, .test_only = true})->test, 0, 6);
    }
}

TEST(csv_faults_name_the_line) {
    static const char *const cases[][2] = {
        {"label,a,b,c,d\n0,1,9,3,4\n\n1,1,2\n", "a.csv:4: 3 cells, but line 1 has 5"},
        {"label,a,b,c,d\n0,1,,3,4\n", "a.csv:2: column 3 is empty"},
        {"label,a,b,c,d\n0,1,NaN,3,4\n", "a.csv:2: column 3 holds 'NaN'"},
        {"label,a,b,c,d\n0,1,9,3,4\n1,1,256,3,4\n", "a.csv:3: a pixel is 256"},
        {"label,a,b,c,d\n0,1,9,3,4\n1,1,9,3,4\nTotal,2,18,6,8\n", "a.csv:4: the label is 'Total'"},
        {"label,a,b,c,d\n0,1,9,3,4\n1,1,9,3,4\n#N/A,1,9,3,4\n", "a.csv:4: the label is '#N/A'"},
        {"label,a,b,c,d\n-1,1,9,3,4\n", "a.csv:2: the label is '-1'"},
        {"label,a,b,c,d\nx,.2,.9,.3,.4\ny,.1,.7,.3,.5\nTotal,.3,1.6,.6,.9\n",
         "a.csv:4: a pixel is 1.6, but all other rows keep from 0 to 1"},
        {"label,class,b,c,d\n0,1,9,3,4\n", "both 'label' and 'class'"},
        {"0,5,9,3,1\n1,5,9,3,0\n", "cannot tell which column"},
        {"a,b,c,d\n0,1,9,3\n", "no label column"},
        {"label,a,b,c,d,e\n0,1,9,3,4,5\n", "5 values an image make neither a square"},
        {"label,a,b,c,d\n0,1,9,3,4\n", "only one class"},
        {"label,a,b,c,d\n", "no rows"},
        {"", "holds no table"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        create_text("a.csv", cases[i][0]);
        check_refused("a.csv", SHAPE, cases[i][1]);
    }
}

TEST(a_fraction_that_rounding_took_past_one_is_white) {
    create_text("test.csv", "label,a,b,c,d\n1,0.2,1.0000002,0.6,0.4\n");
    const Dataset *dataset = open_request((DataRequest){.path = "test.csv", .shape = {1, 2, 2}, .test_only = true});
    CHECK(memcmp(dataset->test.slots, (uint8_t[]){51, 255, 153, 102}, 4) == 0);
}

TEST(a_stray_label_is_pointed_out) {
    create_text("a.csv", "y,a,b,c,d\ncat,1,9,3,4\ncat,2,9,3,4\nCat,3,9,3,4\ncat,4,9,3,4\ncat,5,9,3,4\n");
    check_note(open_set("a.csv", SHAPE), "class 'Cat' has only one training image");
    create_text("a.csv", "y,a,b,c,d\n0,1,9,3,4\n1,2,9,3,4\n11,3,9,3,4\n");
    check_note(open_set("a.csv", SHAPE), "class '2' and 8 more have no training image");
}

TEST(numbered_labels_find_the_classes_of_folders_that_were_named_by_number) {
    create_text("test.csv", "y,a,b,c,d\n2,1,9,3,4\n1,2,9,3,4\n");
    DataRequest request = {.path = "test.csv", .shape = SHAPE, .test_only = true, .class_count = 3};
    request.class_names = (char *[]){"1", "10", "2"};
    const int32_t *labels = open_request(request)->test.labels;
    CHECK(labels[0] == 2 && labels[1] == 0);
    request.class_names = (char *[]){"ant", "bee", "cat"};
    check_note(open_request(request), "matched by their order, so '0' is the model's 'ant'");
}

TEST(labels_may_mix_digits_and_letters) {
    create_text("a.csv", "label,a,b,c,d\n0,1,9,3,4\n1,2,9,3,4\n2,3,9,3,4\nA,4,9,3,4\nB,5,9,3,4\n");
    const Dataset *dataset = open_set("a.csv", SHAPE);
    CHECK(dataset->class_count == 5 && dataset->train.labels[3] == 3 && strcmp(dataset->class_names[3], "A") == 0);
}

static void write_packed(const char *header, const char *before, const char *between, const char *after) {
    static const char *const uses[] = {"Training", "PublicTest", "PrivateTest"};
    FILE *file = create_file("faces.csv");
    fputs(header, file);
    for (int row = 0; row < 12; row++) {
        int n = row % 3 * 4 + row / 3;
        fprintf(file, "%d,%s", sample_label(n), before);
        for (int i = 0; i < 9; i++) fprintf(file, "%s%d", i ? between : "", sample_level(n, i / 3, i % 3, 0));
        fprintf(file, "%s,%s\n", after, uses[row % 3]);
    }
    fclose(file);
}

TEST(csv_may_hold_all_pixels_in_one_cell_and_a_split_column) {
    static const char *const forms[][4] = {
        {"emotion,pixels,Usage\n", "", " ", ""}, {"", "\"", " ", "\""}, {"label,image,split\n", "\"[", ", ", "]\""}};
    for (int i = 0; i < COUNT_OF(forms); i++) {
        write_packed(forms[i][0], forms[i][1], forms[i][2], forms[i][3]);
        const Dataset *dataset = open_set("faces.csv", SHAPE);
        check_samples(&dataset->train, 0, 4);
        check_samples(&dataset->validation, 4, 4);
        check_samples(&dataset->test, 8, 4);
    }
    create_text("a.csv", "age,sex,pixels\n30,0,1 2 3 4\n30,1,5 6 7 8\n");
    check_refused("a.csv", SHAPE,
                  "a.csv:1: cannot tell which column is the label; choose with --label-column from 'age', 'sex'");
    CHECK_EQUAL(open_request((DataRequest){.path = "a.csv", .shape = SHAPE, .label_columns = "sex"})->class_count, 2);
    create_text("a.csv", "label,pixels\n0,1 2 3 4\n1,5 6 7\n");
    check_refused("a.csv", SHAPE, "a.csv:3: 3 pixels, but the first image has 4");
}

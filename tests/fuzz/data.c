/* Data sets and images. A set of several files is one input, in which NEXT parts them. */
#include "tests/fuzz/fuzz.h"

#include "tests/data/pictures.h"
#include "tests/data/zips.h"

#define NEXT "\n--8<--\n"

enum { MAX_FILES = 4 };

static int cut_into(Member *files, char *bytes, size_t size) {
    int count = 0;
    for (char *end = bytes + size; count < MAX_FILES && files[count].name && bytes <= end; count++) {
        char *next = memmem(bytes, (size_t)(end - bytes), NEXT, strlen(NEXT));
        files[count].bytes = bytes;
        files[count].size = (size_t)((next ? next : end) - bytes);
        bytes = next ? next + strlen(NEXT) : end + 1;
    }
    return count;
}

static void check_split(const Dataset *dataset, const Split *split) {
    int32_t labels = dataset->label_sets ? dataset->label_set_count : dataset->class_count;
    for (int32_t i = 0; i < split->stored; i++) CHECK(split->labels[i] >= 0 && split->labels[i] < labels);
}

static void open_asked(DataRequest request) {
    Dataset dataset;
    Error error;
    if (!judged(dataset_open(&request, &dataset, &error), &error)) return;
    CHECK(dataset.train.count > 0 && dataset.class_count >= 2);
    for (int c = 0; c < 3; c++) CHECK(isfinite(dataset.normalization.mean[c]) && dataset.normalization.std[c] > 0);
    for (int i = 0; i < SPLITS; i++) check_split(&dataset, dataset_split(&dataset, i));
    dataset_checksum(&dataset); /* reads every pixel */
    dataset_close(&dataset);
}

static void open_dataset(const char *path) { open_asked((DataRequest){.path = path, .shape = {3, 2, 2}}); }

static void open_folder(Member files[MAX_FILES], char *bytes, size_t size) {
    int count = cut_into(files, bytes, size);
    for (int i = 0; i < count; i++) {
        FILE *file = create_file(files[i].name);
        CHECK(fwrite(files[i].bytes, 1, files[i].size, file) == files[i].size && fclose(file) == 0);
    }
    open_dataset("set");
    for (int i = 0; i < count; i++) remove(files[i].name);
}

#define IDX_IMAGES "\0\0\x08\3\0\0\0\3\0\0\0\2\0\0\0\3ringtrain's pixels"
#define IDX_LABELS "\0\0\x08\1\0\0\0\3\1\0\2"

static void sow_idx(void) {
    SEED(IDX_IMAGES NEXT IDX_LABELS NEXT IDX_IMAGES NEXT IDX_LABELS);
    SEED("\0\0\x0b\2\0\0\0\3\0\0\0\4\0a\0b\0c\0d\0e\0f\0g\0h\0i\0j\0k\0l" NEXT IDX_LABELS);
#ifdef HAVE_ZLIB
    test_write_file("plain", IDX_IMAGES, sizeof IDX_IMAGES - 1);
    gzip_file("plain", "packed");
    FILE *file = fopen("packed", "a");
    CHECK(file && fwrite(NEXT IDX_LABELS, sizeof NEXT IDX_LABELS - 1, 1, file) && fclose(file) == 0);
    seed_file("packed");
#endif
}

static void run_idx(char *bytes, size_t size) {
    Member files[MAX_FILES] = {{.name = "set/train-images-ubyte"},
                               {.name = "set/train-labels-ubyte"},
                               {.name = "set/t10k-images-ubyte"},
                               {.name = "set/t10k-labels-ubyte"}};
    open_folder(files, bytes, size);
}

const FuzzTarget idx_target = {"idx", sow_idx, run_idx};

#define NPY(type, fortran, shape)                                                                                      \
    "\x93NUMPY\1\0\x3c\0{'descr': '" type "', 'fortran_order': " fortran ", 'shape': " shape "}"
#define NPY_IMAGES NPY("|u1", "True ", "(3,1,2,3)") "ringtrain's pixels"
#define NPY_LABELS NPY("<i2", "False", "(3,)     ") "\1\0\0\0\2\0"

static void zip_arrays(char *bytes, size_t size, bool deflated) {
    Member arrays[MAX_FILES] = {
        {.name = "x_train.npy"}, {.name = "y_train.npy"}, {.name = "x_test.npy"}, {.name = "y_test.npy"}};
    remove("set.npz");
    write_zip("set.npz", arrays, cut_into(arrays, bytes, size), deflated);
}

static void sow_npz(void) {
    static char arrays[] = NPY_IMAGES NEXT NPY_LABELS NEXT NPY_IMAGES NEXT NPY_LABELS;
    SEED(arrays);
    SEED(NPY("<f2", "False", "(2, 4)   ") "a4b4c4d4e3f3g3h3" NEXT NPY("|b1", "False", "(2, 2)   ") "\1\0\0\1");
    zip_arrays(arrays, sizeof arrays - 1, false);
    seed_file("set.npz");
#ifdef HAVE_ZLIB
    zip_arrays(arrays, sizeof arrays - 1, true);
    seed_file("set.npz");
#endif
}

/* Checksums would keep changes from the arrays of a zip file. So an input that is none is zipped here. */
static void run_npz(char *bytes, size_t size) {
    if (*bytes != 'P') zip_arrays(bytes, size, false);
    open_dataset(*bytes == 'P' ? INPUT : "set.npz");
}

const FuzzTarget npz_target = {"npz", sow_npz, run_npz};

static void sow_cifar(void) {
    enum { IMAGE_BYTES = 3 * 32 * 32 };
    for (int label_bytes = 1; label_bytes <= 2; label_bytes++) {
        FILE *file = create_file("batch");
        for (int sample = 0; sample < 2; sample++) {
            put_big(file, sample_label(sample), label_bytes);
            for (int i = 0; i < IMAGE_BYTES; i++) fputc(sample_level(sample, i / 32, i % 32, 0), file);
        }
        if (label_bytes == 1) fputs(NEXT "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\n", file);
        fclose(file);
        seed_file("batch");
    }
}

static void run_cifar(char *bytes, size_t size) {
    Member files[MAX_FILES] = {
        {.name = "set/data_batch_1.bin"}, {.name = "set/batches.meta.txt"}, {.name = "set/test_batch.bin"}};
    open_folder(files, bytes, size);
}

const FuzzTarget cifar_target = {"cifar", sow_cifar, run_cifar};

static void sow_csv(void) {
    SEED("emotion,pixels,Usage\n0,1 2 3 4,Training\n1,\"[5, 6, 7, 900]\",Training\n1,9 8 7 600,PublicTest\n");
    SEED("0,200,31,42,53\n1,17,28,39,140\n2,90,80,70,255\n" NEXT "1,17,28,39,140\n");
    SEED(
        "\xef\xbb\xbfsep=;\r\nid;pixel2;pixel1;pixel4;pixel3;\"label\";note\r\n7;0,5;0,25;1;0;\"a \"\"b\"\"\";x\r\n\r\n"
        "# c\r\n8;1e-1;0;0,75;1;dog;y\r\n" NEXT "p1\tp2\tp3\tp4\n1\t2\t3\t4\n");
    SEED("\xff\xfe"
         "9\0|\0"
         "8\0|\0"
         "7\0|\0"
         "6\0|\0a\0\n\0"
         "9\0|\0"
         "3\0|\0"
         "5\0|\0"
         "1\0|\0b\0\n\0");
}

static void run_csv(char *bytes, size_t size) {
    open_folder((Member[MAX_FILES]){{.name = "set/train.csv"}, {.name = "set/test.csv"}}, bytes, size);
}

const FuzzTarget csv_target = {"csv", sow_csv, run_csv};

static void sow_table(void) {
#ifdef HAVE_PNG
    static const char *const images[] = {"set/a/1.png", "set/a/2.png", "set/b/2.png", "set/b/3.png"};
    for (int i = 0; i < 4; i++) write_png(images[i], i, (ImageShape){3, 2, 2}, PNG_PLAIN);
    SEED("Photos\nid,label,split\n1,x,train\na/2,x,train\n3.png,y,train\nb\\2.jpg,y,test\n");
    SEED("{\"file_name\": \"a/1.png\", \"tags\": [\"x\"]}\n{\"file_name\": \"3\", \"tags\": [\"y\"]}\n");
    SEED("image;cat;dog;is_valid\n1;1;0;no\n3;0;1;no\na/2;1;0;yes\n");
#endif
}

/* The table is found unasked, and then named, with one class an image or several. */
static void run_table(char *bytes, size_t size) {
    test_write_file("set/labels.csv", bytes, size);
    open_dataset("set");
    open_asked((DataRequest){.path = "set", .shape = {3, 2, 2}, .labels = INPUT, .multi_label = size % 2});
}

const FuzzTarget table_target = {"table", sow_table, run_table};

static void sow_images(void) {
#ifdef HAVE_TIFF
    for (int kind = 0; kind < 4; kind++) {
        write_tiff("image", kind, (ImageShape){3, 5, 4},
                   (TiffKind){.bits = (int[]){8, 12, 16, 32}[kind], .tiled = kind & 1, .planar = kind & 2});
        seed_file("image");
    }
#endif
#ifdef HAVE_WEBP
    write_webp("image", 1, (ImageShape){3, 5, 4}, 6);
    seed_file("image");
#endif
#ifdef HAVE_GIF
    write_gif("image", 1, (ImageShape){1, 9, 4}, true);
    seed_file("image");
#endif
#ifdef HAVE_BMP
    write_bmp("image", 1, (ImageShape){3, 5, 3});
    seed_file("image");
#endif
#ifdef HAVE_PNG
    for (PngKind kind = PNG_PLAIN; kind < PNG_KINDS; kind++) {
        write_png("image", kind, (ImageShape){3, 9, 5}, kind);
        seed_file("image");
    }
#endif
#ifdef HAVE_JPEG
    for (int kind = 0; kind < 4; kind++) {
        write_jpeg("image", kind, (ImageShape){3, 9, 17}, (JpegKind){kind & 1, kind & 2, 2 * kind});
        seed_file("image");
    }
#endif
}

/* The input's length chooses between grey and colour. */
static void run_image(char *bytes, size_t size) {
    (void)bytes;
    Dataset dataset;
    Error error;
    DataRequest request = {.shape = {size % 2 ? 1 : 3, 6, 7}};
    if (judged(dataset_open_images(&request, (char *[]){INPUT}, 1, &dataset, &error), &error)) dataset_close(&dataset);
}

const FuzzTarget image_target = {"image", sow_images, run_image};

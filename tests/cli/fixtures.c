#include "tests/cli/fixtures.h"

#include "base/file.h"
#include "tests/test.h"

#ifdef HAVE_PNG
#include <png.h>
#endif

enum { SIDE = 8, PATH_BYTES = 256 };

static const char *const splits[] = {"train", "test"};

static uint8_t pixel(int label, int row) {
    static uint32_t noise = 1;
    noise = noise * 1664525 + 1013904223;
    return (uint8_t)((row == label ? 190 : 0) + (noise >> 26));
}

void write_csv_set(const char *folder, int classes, int per_class) {
    Error error;
    CHECK_OK(file_make_folders(folder, &error), error);
    for (int split = 0; split < 2; split++) {
        char path[PATH_BYTES];
        snprintf(path, sizeof path, "%s/%s.csv", folder, splits[split]);
        FILE *file = fopen(path, "w");
        CHECK(file);
        for (int image = 0; image < classes * per_class; image++) {
            fprintf(file, "%d", image % classes);
            for (int i = 0; i < SIDE * SIDE; i++) fprintf(file, ",%d", pixel(image % classes, i / SIDE));
            fputc('\n', file);
        }
        CHECK(fclose(file) == 0);
    }
}

static void write_photo(const char *path, int label) {
    uint8_t pixels[SIDE * SIDE * 3];
    for (int i = 0; i < (int)sizeof pixels; i++) pixels[i] = pixel(label, i / (SIDE * 3));
#ifdef HAVE_PNG
    png_image image = {.version = PNG_IMAGE_VERSION, .width = SIDE, .height = SIDE, .format = PNG_FORMAT_RGB};
    CHECK(png_image_write_to_file(&image, path, 0, pixels, 0, NULL));
#else
    test_skip("writing %s needs libpng", path);
#endif
}

void write_photos(const char *folder, int classes, int per_class) {
    for (int i = 0; i < 2 * classes; i++) {
        Error error;
        char path[PATH_BYTES];
        int length = snprintf(path, sizeof path, "%s/%s/class%d", folder, splits[i / classes], i % classes);
        CHECK_OK(file_make_folders(path, &error), error);
        for (int image = 0; image < per_class; image++) {
            snprintf(path + length, sizeof path - (size_t)length, "/%d.png", image);
            write_photo(path, i % classes);
        }
    }
}

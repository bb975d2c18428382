/* Digits that the program draws itself, so that it can learn something with no data at hand. Each is one of a few ways
 * to write that digit, with every point of the pen's path moved a little, then slanted, turned, scaled and shifted. */
#include "base/parallel.h"
#include "cu/random.h"
#include "data/formats/format.h"

#include <math.h>

enum { SIDE = 28, TRAIN_SAMPLES = 12000, TEST_SAMPLES = 2000, STYLES = 3, MAX_POINTS = 16, STEPS_PER_CURVE = 4 };

/* Paths through a grid of 10 x 10, each point as its digits x and y, from the top left. The pen passes near the inner
 * points of a stroke, so a point is repeated to make a corner. A comma lifts the pen. */
static const char *const paths[10][STYLES] = {
    {"50 10 19 89 80 40", "60 22 18 49 87 81 41", "41 13 18 59 96 71 30"},
    {"50 59", "32 50 50 59", "32 50 50 59,39 79"},
    {"22 30 80 84 19 19 99", "21 60 83 49 08 36 69 98", "12 50 82 56 29 29 88"},
    {"21 60 92 44 44 96 79 18", "20 80 80 44 44 95 79 28", "21 70 73 34 34 85 88 49 17"},
    {"60 16 16 96,60 69", "20 15 15 85,70 79", "30 15 46 84,81 59"},
    {"80 30 30 24 24 83 89 18", "30 24 24 74 88 49 17,30 90", "91 30 13 75 79 18"},
    {"70 22 19 89 84 26", "60 24 28 69 86 55 27", "71 40 15 39 88 75 35"},
    {"10 80 80 49", "10 80 80 39,35 85", "13 11 11 80 80 64 59"},
    {"71 40 12 86 69 29 16 82 71", "54 22 50 82 54,54 17 59 97 54", "80 20 23 77 49 17 54 91"},
    {"81 30 14 65 81 81 79", "82 50 12 45 82 82 88 29", "71 30 13 45 71 71 49"},
};

typedef struct {
    float x, y;
} Point;

typedef struct {
    uint64_t key, draws;
    Point across, down, centre; /* from the grid to the image */
    float radius, ink;
    uint8_t *pixels;
} Pen;

/* Between -reach and reach, and more often near 0. */
static float wobble(Pen *pen, float reach) {
    uint64_t bits = random_draw(pen->key, pen->draws++);
    return reach * (random_uniform(bits) - random_uniform(bits << 24));
}

static void hold_pen(Pen *pen) {
    float angle = wobble(pen, 0.35F), slant = wobble(pen, 0.5F);
    float height = 2 + wobble(pen, 0.4F), width = 1.7F + wobble(pen, 0.6F);
    pen->across = (Point){width * cosf(angle), width * sinf(angle)};
    pen->down = (Point){height * (slant - sinf(angle)), height * cosf(angle)};
    pen->centre.x = 13.5F + wobble(pen, 2.5F);
    pen->centre.y = 13.5F + wobble(pen, 2.5F);
    pen->radius = 1.1F + wobble(pen, 0.7F);
    pen->ink = 215 + wobble(pen, 40);
}

static Point place_point(Pen *pen, const char *digits) {
    float x = (float)(digits[0] - '0') - 4.5F + wobble(pen, 1.6F);
    float y = (float)(digits[1] - '0') - 4.5F + wobble(pen, 1.6F);
    return (Point){pen->centre.x + x * pen->across.x + y * pen->down.x,
                   pen->centre.y + x * pen->across.y + y * pen->down.y};
}

static float clamp(float value, float least, float most) { return value < least ? least : value > most ? most : value; }
static Point between(Point a, Point b, float t) { return (Point){a.x + t * (b.x - a.x), a.y + t * (b.y - a.y)}; }

static void draw_line(Pen *pen, Point a, Point b) {
    Point along = {b.x - a.x, b.y - a.y}, middle = between(a, b, 0.5F);
    float reach = pen->radius + 0.5F, inverse = 1 / (along.x * along.x + along.y * along.y + 1e-6F);
    float half_w = fabsf(along.x) / 2 + reach, half_h = fabsf(along.y) / 2 + reach;
    int left = (int)clamp(middle.x - half_w + 1, 0, SIDE), right = (int)clamp(middle.x + half_w, 0, SIDE - 1);
    int top = (int)clamp(middle.y - half_h + 1, 0, SIDE), bottom = (int)clamp(middle.y + half_h, 0, SIDE - 1);
    for (int y = top; y <= bottom; y++)
        for (int x = left; x <= right; x++) {
            Point off = {(float)x - a.x, (float)y - a.y};
            float t = clamp((off.x * along.x + off.y * along.y) * inverse, 0, 1);
            off = (Point){off.x - t * along.x, off.y - t * along.y};
            uint8_t level = (uint8_t)(pen->ink * clamp(reach - sqrtf(off.x * off.x + off.y * off.y), 0, 1));
            if (level > pen->pixels[y * SIDE + x]) pen->pixels[y * SIDE + x] = level;
        }
}

/* A parabola around each inner point, from midpoint to midpoint. */
static void draw_stroke(Pen *pen, const Point *points, int count) {
    Point at = points[0];
    for (int i = 1; i < count - 1; i++) {
        Point start = at, end = between(points[i], points[i + 1], i == count - 2 ? 1 : 0.5F);
        for (int step = 1; step <= STEPS_PER_CURVE; step++) {
            float t = (float)step / STEPS_PER_CURVE;
            Point next = between(between(start, points[i], t), between(points[i], end, t), t);
            draw_line(pen, at, next);
            at = next;
        }
    }
    draw_line(pen, at, points[count - 1]);
}

static void draw_path(Pen *pen, const char *path) {
    Point points[MAX_POINTS];
    for (int count = 0;; path += 3) {
        bool repeated = count > 0 && path[0] == path[-3] && path[1] == path[-2];
        points[count] = repeated ? points[count - 1] : place_point(pen, path);
        count++;
        if (path[2] == ' ') continue;
        draw_stroke(pen, points, count);
        if (path[2] != ',') return;
        count = 0;
    }
}

typedef struct {
    Split *split;
    uint64_t key;
} Page;

static void draw_sample(int index, void *shared) {
    const Page *page = shared;
    Pen pen = {.key = random_draw(page->key, index), .pixels = page->split->originals.pixels + index * SIDE * SIDE};
    page->split->labels[index] = index % 10;
    hold_pen(&pen);
    draw_path(&pen, paths[index % 10][pen.key % STYLES]);
}

static void draw_split(Split *split, int32_t count, Role role) {
    split_allocate(split, count, (ImageShape){1, SIDE, SIDE});
    parallel_for(count, draw_sample, &(Page){split, random_key(0, RANDOM_DATA, role)});
}

static bool draw_set(const Place *place, const DataRequest *request, Dataset *dataset, Error *error) {
    (void)place, (void)error;
    if (!request->test_only) draw_split(&dataset->train, TRAIN_SAMPLES, ROLE_TRAIN);
    draw_split(&dataset->test, TEST_SAMPLES, ROLE_TEST);
    return true;
}

const Format digits_format = {.name = "digits", .read = draw_set};

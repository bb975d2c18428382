#include "base/heap.h"
#include "tests/test.h"

TEST(append_keeps_earlier_items) {
    int *items = NULL, count = 0;
    for (int i = 0; i < 100; i++) *APPEND(items, count) = 7 * i + 3;
    for (int i = 0; i < 100; i++) CHECK_EQUAL(items[i], 7 * i + 3);
    free(items);
}

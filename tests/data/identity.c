#include "data/identity.h"
#include "base/heap.h"
#include "tests/test.h"

enum { BODY_BYTES = 40000 };

static ImageId id_of(const char *head, size_t head_bytes, int changed) {
    static uint8_t bytes[BODY_BYTES + 64];
    memcpy(bytes, head, head_bytes);
    for (int i = 0; i < BODY_BYTES; i++) bytes[head_bytes + (size_t)i] = (uint8_t)(i * i % 251 + (i == changed));
    test_write_file("image", bytes, head_bytes + BODY_BYTES);
    return image_id_of_file("image");
}

#define ID_OF(head, changed) id_of(head, sizeof(head) - 1, changed)

/* Weights store these numbers. */
TEST(image_ids_never_change) {
    CHECK_EQUAL(image_id_of_bytes("eleven byte", 11), 97187451494586);
    CHECK_EQUAL(ID_OF("\xff\xd8\xff\xda", -1), 171096783112416);
    CHECK_EQUAL(ID_OF("BM", -1), 227638280341422);
}

TEST(an_id_follows_the_pixels_and_not_the_tags) {
    CHECK(ID_OF("\xff\xd8\xff\xda", -1) == ID_OF("\xff\xd8\xff\xe1\x00\x06tags\xff\xda", -1));
    CHECK(ID_OF("\xff\xd8\xff\xda", -1) != ID_OF("\xff\xd8\xff\xda", BODY_BYTES - 9));
    CHECK(ID_OF("\x89PNG\r\n\x1a\n\0\0\0\0IDAT", -1) == ID_OF("\x89PNG\r\n\x1a\n\0\0\0\2tEXthi----\0\0\0\0IDAT", -1));
    CHECK(ID_OF("BM", -1) != ID_OF("BM", 9000));
}

TEST(a_record_of_images_survives_as_text) {
    ImageId ids[300];
    for (int i = 0; i < 300; i++) ids[i] = image_id_of_bytes(&i, sizeof i);
    SeenImages seen = {0}, read;
    seen_add(&seen, ids + 50, 150, SEEN_IN_VALIDATION);
    seen_add(&seen, ids, 100, SEEN_IN_TRAINING);
    char *text = seen_to_text(&seen);
    Error error;
    CHECK_OK(seen_parse(text, &read, &error), error);
    for (int i = 0; i < 300; i++)
        CHECK_EQUAL(seen_find(&read, ids[i]), i < 100 ? SEEN_IN_TRAINING : i < 200 ? SEEN_IN_VALIDATION : SEEN_NEVER);
    seen_free(&read);
    CHECK(!seen_parse(text + 4, &read, &error) && !seen_parse("AAAAAAA!", &read, &error));
    seen_free(&seen);
    free(text);
}

#include "base/phrase.h"
#include "tests/test.h"

TEST(a_phrase_has_separators_between_its_parts_and_is_cut_where_it_is_full) {
    char phrase[9] = "";
    const char *const expected[] = {"17", "17, 18", "17, 18, ", "17, 18, "};
    for (int i = 0; i < 4; i++) {
        PHRASE_ADD(phrase, ", ", "%d", 17 + i);
        CHECK(strcmp(phrase, expected[i]) == 0);
    }
}

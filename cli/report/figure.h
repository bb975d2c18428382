/* Numbers as people read them. The text lives until the end of the statement: printf("%s", grouped(count).text). */
#pragma once

#include "base/text.h"

#include <stdint.h>

typedef struct {
    char text[40];
} Figure;

Figure grouped(int64_t count);   /* "138,357,544" */
Figure in_bytes(double bytes);   /* "3.3 GiB" */
Figure duration(double seconds); /* "4.2 s", "3 min 05 s", "2 h 10 min" */

#include "cli/report/figure.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

Figure grouped(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    Figure figure = {0};
    char *end = figure.text;
    for (int i = 0; i < length; i++) {
        if (i > (count < 0) && (length - i) % 3 == 0) *end++ = ',';
        *end++ = digits[i];
    }
    return figure;
}

Figure in_bytes(double bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (bytes /= 1024; bytes >= 1024 && unit < 3; unit++) bytes /= 1024;
    Figure figure;
    snprintf(figure.text, sizeof figure.text, "%.1f %s", bytes, units[unit]);
    return figure;
}

Figure duration(double seconds) {
    Figure figure;
    long whole = lround(seconds);
    if (whole < 60) snprintf(figure.text, sizeof figure.text, "%.*f s", seconds < 1 ? 2 : 1, seconds);
    else if (whole < 3600) snprintf(figure.text, sizeof figure.text, "%ld min %02ld s", whole / 60, whole % 60);
    else snprintf(figure.text, sizeof figure.text, "%ld h %02ld min", whole / 3600, whole / 60 % 60);
    return figure;
}

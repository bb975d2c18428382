#pragma once

/* Sorts the values. Of an even count, it is the upper of the middle two. */
double median_of(double *values, int count);

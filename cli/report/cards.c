#include "cli/report/cards.h"

#include "cli/report/chart.h"

static double celsius_of(const Telemetry *sample) { return sample->celsius; }
static double clock_of(const Telemetry *sample) { return sample->clock_mhz; }

static void draw(const CardLog *logs, int count, const char *title, double (*figure)(const Telemetry *), FILE *page) {
    Chart chart = {.title = title, .x_label = "seconds"};
    for (const CardLog *log = logs; log < logs + count; log++) {
        char name[24];
        snprintf(name, sizeof name, "GPU %d", log->card);
        Series *series = chart_add_series(&chart, name);
        for (const Telemetry *sample = log->samples; sample < log->samples + log->count; sample++)
            series_add(series, (Point){sample->seconds - log->samples[0].seconds, figure(sample), 0});
    }
    chart_finish(&chart, page);
}

void cards_draw(const CardLog *logs, int count, FILE *page) {
    draw(logs, count, "Temperature in Celsius", celsius_of, page);
    draw(logs, count, "Clock in MHz", clock_of, page);
}

#include "tests/cli/binary.h"

#include "cli/report/chart.h"
#include "cli/report/page.h"

#include <stdlib.h>

TEST(a_chart_puts_points_where_its_axes_say) {
    Chart chart = {.title = "Speed", .x_label = "workers", .whole_x = true};
    Series *series = chart_add_series(&chart, "ring");
    series_add(series, (Point){1, 1000, 0});
    series_add(series, (Point){2, NAN, 0});
    series_add(series, (Point){3, 3000, 1000});
    HeapText listing;
    chart_finish(&chart, heap_text_open(&listing));
    heap_text_close(&listing);
    /* The plot is 68 to 480 across, and 0 to 4,000 is 276 up to 34. */
    CHECK_CONTAINS(listing.text, "points=\"68.0,215.5 480.0,94.5 \"");
    CHECK_CONTAINS(listing.text, "M476.0 34.0h8m-4 0V155.0");
    CHECK_CONTAINS(listing.text, "y=\"38.0\" text-anchor=\"end\">4,000<");
    free(listing.text);
}

static char *read_page(void) {
    Error error;
    char *page = file_read("page.html", 1 << 20, NULL, &error);
    CHECK_OK(page, error);
    CHECK(!strstr(page, "<script") && !strstr(page, "http") && !strstr(page, "nan"));
    return page;
}

static void check_page(const char *line, const char *chart) {
    write_text("<script>&.model", "input 1x8x8\nlinear fc out=classes\n");
    ringtrain_ok("%s --devices sim --model <script>&.model --batch-size 4 --steps 20 --report page.html", line);
    char *page = read_page();
    CHECK_CONTAINS(page, "&#60;script&#62;&#38;.model (simulated)</h1>");
    CHECK_CONTAINS(page, chart);
    free(page);
}

TEST(pages_stand_alone_and_names_stay_text) {
    check_page("train", "Training loss</figcaption>");
    check_page("scale --repeats 2", ">ideal<");
    ringtrain_refuses("--report: ", "scale --report missing/page.html");
}

static void check_machine_page(const char *line, const char *part) {
    ringtrain_ok("%s --machine machine --report page.html", line);
    char *page = read_page();
    CHECK_CONTAINS(page, "<title>&#60;script&#62;&#38; at 0000:01:00.0</title>");
    CHECK_CONTAINS(page, "The PCIe tree, and the ring");
    CHECK_CONTAINS(page, part);
    free(page);
}

TEST(pages_about_machines_keep_a_devices_name_text) {
    write_text("machine", "socket\n gpu gen3x16 name=<script>&\n gpu gen3x16 speed=0.5\n");
    check_machine_page("bandwidth --size 1K", "GB/s both ways, mapped");
    check_machine_page("forecast --model softmax --data synthetic", ">ideal<");
    check_machine_page("doctor --model alexnet", "slow-gpu on GPU 1");
}

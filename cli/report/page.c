#include "cli/report/page.h"

#include "cli/flags/help.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const char style[] =
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:64rem;margin:2rem auto;"
    "padding:0 1rem}\n"
    "h1{font-size:1.5rem}h2,figcaption{font-size:1.05rem;font-weight:600}\n"
    "pre{background:#f4f6f8;padding:.8rem 1rem;white-space:pre-wrap;font-size:13px}\n"
    ".answer{font-size:1.15rem;border-left:4px solid #0072b2;padding-left:.8rem;white-space:pre-line}\n"
    "figure{display:inline-block;width:31rem;max-width:100%;margin:1rem .5rem 0 0;vertical-align:top}\n"
    ".advice{background:#eef6f1;padding:.5rem .8rem}figure.wide{width:100%}\n"
    "svg text{font-size:12px;fill:#46505e}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;font-variant-numeric:tabular-nums;font-size:13px}\n"
    "th,td{padding:.2rem .6rem;border-bottom:1px solid #dfe3e8;text-align:right;white-space:nowrap}\n"
    ".text{text-align:left}footer{margin-top:2rem;color:#66707e;font-size:13px}\n";

void page_element(FILE *page, const char *tag, const char *text) {
    fprintf(page, "<%s>", tag);
    for (; *text; text++) {
        if (strchr("<>&\"'", *text)) fprintf(page, "&#%d;", *text);
        else fputc(*text, page);
    }
    fprintf(page, "</%.*s>\n", (int)strcspn(tag, " "), tag);
}

bool page_begin(const char *path, FileWriter *page, Error *error, const char *title_format, ...) {
    char title[256];
    va_list arguments;
    va_start(arguments, title_format);
    vsnprintf(title, sizeof title, title_format, arguments);
    va_end(arguments);
    if (!file_begin(path, page, error)) return false;
    fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
          "<meta name=\"viewport\" content=\"width=device-width\">\n",
          page->stream);
    page_element(page->stream, "title", title);
    fprintf(page->stream, "<style>\n%s</style>\n", style);
    page_element(page->stream, "h1", title);
    return true;
}

bool page_commit(FileWriter *page, Error *error) {
    fputs("<footer>ringtrain " VERSION "</footer>\n</html>\n", page->stream);
    return file_commit(page, error);
}

/* Row -1 has the titles. */
static void print_row(FILE *page, const Table *table, int row) {
    static const char *const tags[2][2] = {{"td", "td class=\"text\""}, {"th", "th class=\"text\""}};
    fputs("<tr>", page);
    for (int column = 0; column < table_columns(table); column++) {
        if (!table_shows(table, column)) continue;
        char *text = table_cell_text(table, row, column);
        page_element(page, tags[row < 0][table->columns[column].decimals == TEXT], text);
        free(text);
    }
    fputs("</tr>\n", page);
}

void page_table(FILE *page, const char *heading, const Table *table) {
    page_element(page, "h2", heading);
    fputs("<div class=\"scroll\"><table>\n", page);
    for (int row = -1; row < table_rows(table); row++) print_row(page, table, row);
    fputs("</table></div>\n", page);
}

void page_listing(FILE *page, const char *heading, HeapText *listing) {
    page_element(page, "h2", heading);
    page_element(page, "pre", heap_text_close(listing));
    free(listing->text);
}

void page_answer(FILE *page, HeapText *listing) {
    page_element(page, "p class=\"answer\"", heap_text_close(listing));
    free(listing->text);
}

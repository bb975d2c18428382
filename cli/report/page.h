/* A report is one HTML file with its style and its charts inside: no script, and nothing fetched.
 * All text that is passed in stays text, whatever characters it has. */
#pragma once

#include "base/file.h"
#include "base/heap.h"
#include "cli/report/table.h"

/* Parts are then written to page->stream, and page_commit() ends the file. */
bool page_begin(const char *path, FileWriter *page, Error *error, const char *title_format, ...) PRINTF_LIKE(4);
bool page_commit(FileWriter *page, Error *error);

/* `tag` may have attributes, and is not escaped. */
void page_element(FILE *page, const char *tag, const char *text);

void page_table(FILE *page, const char *heading, const Table *table);

/* Shows on a page what would go to a terminal: print to the stream from heap_text_open(), then call page_listing(). */
void page_listing(FILE *page, const char *heading, HeapText *listing);

/* The same, for what the page is to say first. */
void page_answer(FILE *page, HeapText *listing);

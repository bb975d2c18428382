/* How a test's process tells the runner that it was skipped. */
#pragma once

enum { EXIT_SKIPPED = 77 };

/* For tests of what people type into a shell. */
#pragma once

/* Returns the exit status. $SOURCE is the source tree, and the binary under test comes first on $PATH. */
int shell(const char *command);

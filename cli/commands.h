/* The commands, each defined in the file of its name. */
#pragma once

#include "cli/command.h"

extern const Command train_command, eval_command, predict_command, export_command, show_command, scale_command,
    forecast_command, topo_command, bandwidth_command, doctor_command, bench_command, allreduce_command, decode_command;

/* Runs the command that `words` names, and returns the exit status. Both arrays end with NULL. */
Status commands_run(const Command *const *commands, char *const *words);

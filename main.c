#include "cli/commands.h"
#include "runtime/probe.h"

static const Command *const commands[] = {
    &train_command, &eval_command,      &predict_command, &export_command,    &show_command,   /* models */
    &scale_command, &forecast_command,  &topo_command,    &bandwidth_command, &doctor_command, /* machines */
    &bench_command, &allreduce_command, &decode_command,                                       /* parts of a step */
    NULL,
};

int main(int argc, char **argv) {
    probe_child_if_asked(argv);
    return commands_run(commands, argv + (argc > 0));
}

/* What people type: model files, machine files and pasted matrices. */
#include "tests/fuzz/fuzz.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags/job_flags.h"
#include "comm/ring_order.h"
#include "runtime/embedded.h"
#include "runtime/machine/route.h"
#include "tests/hard/launches.h"
#include "tests/nn/lab.h"

#include <stdlib.h>

static void sow_models(void) {
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (text_is_among(file->path, "nn/models/lenet.model|nn/models/alexnet.model|nn/models/resnet18.model"))
            seed_bytes(file->text, strlen(file->text));
    SEED("input 2x6x6\nlet n=0 width=8\nblock unit act=relu p\n let n={n + 1}\n"
         " conv c out={divisible(width, 4)} kernel={min(n, 2) * 2 - 1} pad={n > 1}\n {act}\n"
         " if n % 2 == 0 && !(p <= 0)\n  dropout p={p / n}\n  add with=in\n else\n  batchnorm\n end\nend\n"
         "repeat 3 as i\n unit u.{i} p={i ? 0.5 : 0}\nend\nlinear out=classes from=u.2\n");
    seed_bytes(PLAIN_MODEL, strlen(PLAIN_MODEL));
    seed_bytes(RESIDUAL_MODEL, strlen(RESIDUAL_MODEL));
}

static void read_defaults(const Model *model) {
    Invocation invocation = invocation_start(&train_command);
    Error error;
    judged(job_flags_complete(&(JobFlags){0}, &invocation, model, &error), &error);
    invocation_free(&invocation);
}

/* The input's length chooses what the model is planned for. */
static void run_model(char *bytes, size_t size) {
    (void)bytes;
    Model model;
    Error error;
    if (!judged(model_load(INPUT, &model, &error), &error)) return;
    read_defaults(&model);
    if (judged(model_resolve(&model, 10, &error), &error)) {
        PlanCase planned = plan_case_draw(&model, size);
        LaunchList list = checked_launches(&model, &planned);
        launch_list_free(&list);
    }
    model_free(&model);
}

const FuzzTarget model_target = {"model", sow_models, run_model};

static void sow_machines(void) {
    SEED("version 1\npeer-access switch # where\ninterconnect 6.2GB/s\niommu off\nlaunch-cost 3us\n"
         "socket memory-rate=5GB/s\n  switch gen3x16 rate=9GB/s\n    gpu gen3x16 memory=12GiB name=Titan\n"
         "    gpu gen3x16 compute=10TFLOP/s throttle=0.5 throttle-after=2s best-link=gen4x16 idle-generation=1\n"
         "socket\n  bridge\n    gpu 800MB/s host-memory=0 peer-rate=1GB/s speed=0.7 fault=hang fault-after=1MB\n"
         "nvlink 0 1 50GB/s\n");
    SEED("socket\n\tgpu gen5x16\n\tgpu gen5x16\n\tgpu gen5x16\nnvswitch 450GB/s\n");
    SEED("$ nvidia-smi topo -m\n\t\033[4mGPU0\tGPU1\tGPU2\tmlx5_0\tCPU Affinity\tNUMA Affinity\033[0m\n"
         "GPU0\t X \tNV2\tSYS\tPIX\t0-7,16-23\t0\nGPU1\tNV2\t X \tSYS\tPXB\t0-7,16-23\t0\n"
         "GPU2\tSYS\tSYS\t X \tSYS\t8-15\t1\nmlx5_0\tPIX\tPXB\tSYS\t X \n\nLegend:\n  X = Self\n");
    SEED("GPU0 GPU1 GPU2 GPU3\nGPU0 X PIX PHB NODE\nGPU1 PIX X PHB NODE\nGPU2 PHB PHB X NODE\nGPU3 NODE NODE NODE X\n");
}

static void use_machine(const Machine *machine) {
    int count = machine->gpu_count, gpus[MAX_GPUS], order[MAX_GPUS];
    CHECK(count > 0);
    for (int from = 0; from < count; from++) {
        gpus[from] = from;
        for (int to = 0; to < count; to++) {
            Route route = route_between(machine, from, to);
            CHECK(route_rate(&route) > 0 && *machine_label(machine, from, to).text);
        }
    }
    ring_order(machine, gpus, count, order);
}

static void run_machine(char *bytes, size_t size) {
    (void)bytes, (void)size;
    Error error;
    Machine *machine = machine_read(INPUT, &error);
    if (judged(machine, &error)) use_machine(machine);
    free(machine);
}

const FuzzTarget machine_target = {"machine", sow_machines, run_machine};

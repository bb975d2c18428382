/* A workload is one pass of one layer on its own, as `ringtrain bench` times it.
 *
 * Every such layer relates three tensors, and each pass makes one of them from the others. A matrix product is
 * described as the 1x1 convolution that it equals, and a pool's choices take the place of the weights. So do
 * attention's log sums, and its heads are the groups. */
#pragma once

#include "cu/conv/conv.h"
#include "cu/launch.h"
#include "nn/model.h"

typedef enum { KERNEL_GEMM, KERNEL_CONV, KERNEL_POOL, KERNEL_ATTENTION, KERNEL_LAYERNORM } KernelKind;

/* A pass is named by the tensor that it makes, which is one of the first three. The other two are the x and the y of
 * the forward pass, for a data gradient that reads them. */
typedef enum { TENSOR_Y, TENSOR_X, TENSOR_WEIGHTS, TENSOR_KEPT_X, TENSOR_KEPT_Y, TENSOR_ROLES } TensorRole;
enum { PASS_COUNT = TENSOR_WEIGHTS + 1 };

typedef struct {
    KernelKind kind;
    TensorRole result;
    Conv conv;
    bool average;        /* of a pool */
    Precision precision; /* for the caller to set, once it knows the device */

    char layer[64];
    int count; /* of the model's layers that have this shape */
} Workload;

typedef struct {
    Workload *items;
    int count;
} WorkloadList;

/* A layer as people write it: channels are not yet rounded up to whole vectors. */
typedef struct {
    KernelKind kind;
    Shape x;
    int32_t y_channels;
    Window window;
    int32_t groups;
    bool average;
} LayerSize;

/* Adds a workload for each pass that the layer has and whose bit (1 << TensorRole) is set in `passes`. One that the
 * list has already is counted instead. */
bool workloads_add(WorkloadList *list, const char *name, LayerSize size, unsigned passes, Error *error);

/* The same for each layer of a resolved model that is of this kind. The images themselves get no gradient. */
bool workloads_add_model(WorkloadList *list, const Model *model, KernelKind kind, int32_t batch, unsigned passes,
                         Error *error);

typedef struct {
    Shape shape;
    int32_t channels;    /* in use */
    int32_t value_bytes; /* 1 for choices */
} Operand;

Operand workload_operand(const Workload *workload, TensorRole role);

static inline size_t operand_bytes(Operand operand) {
    return (size_t)shape_values(operand.shape) * (size_t)operand.value_bytes;
}

/* Whether it is the 2x2 maximum that training runs as a stage of the epilogue, with two bits a choice. */
bool workload_is_stage(const Workload *workload);

/* Whether cu/depthwise.h takes it, whose weights are a single row. */
bool workload_is_depthwise(const Workload *workload);

void workload_launch(LaunchList *list, const Workload *workload, void *const tensors[TENSOR_ROLES]);

/* Whether the CPU reference checks it, on one image. The others have references of their own, for single values. */
static inline bool workload_is_per_image(const Workload *workload) {
    return workload->kind == KERNEL_ATTENTION || workload->kind == KERNEL_LAYERNORM;
}

/* 0 for a pool or a LayerNorm. */
double workload_flops(const Workload *workload);

/* Each tensor, moved once. */
double workload_bytes(const Workload *workload);

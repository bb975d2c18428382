/* Slicing, against a made-up driver that rounds parts up as an H100's does. */
#include "base/counting.h"
#include "runtime/choice.h"
#include "tests/test.h"

enum { CARD_SMS = 132, CLUSTERED_SMS = 128 };

static int primary_holds;

static CUresult retain(CUcontext *context, CUdevice card) {
    (void)context, (void)card;
    primary_holds++;
    return CUDA_SUCCESS;
}

static CUresult release(CUdevice card) {
    (void)card;
    primary_holds--;
    return CUDA_SUCCESS;
}

static CUresult get_resource(CUdevice card, CUdevResource *resource, unsigned type) {
    (void)card;
    *resource = (CUdevResource){.type = type, .sm.smCount = CARD_SMS};
    return CUDA_SUCCESS;
}

static CUresult split(CUdevResource *parts, unsigned *count, const CUdevResource *whole, CUdevResource *rest,
                      unsigned flags, unsigned least_sms) {
    (void)whole, (void)rest;
    unsigned sms = (unsigned)round_up(least_sms, flags ? 2 : 8);
    *count = (unsigned)smaller(*count, (flags ? CARD_SMS : CLUSTERED_SMS) / sms);
    for (unsigned i = 0; i < *count; i++) parts[i] = (CUdevResource){.type = 1 + i, .sm.smCount = sms};
    return CUDA_SUCCESS;
}

/* Each handle is the number of its part. */
static CUresult describe(CUdevResourceDesc *description, CUdevResource *resources, unsigned count) {
    *description = (CUdevResourceDesc)(uintptr_t)resources->type;
    return count == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult create(CUgreenCtx *green, CUdevResourceDesc description, CUdevice card, unsigned flags) {
    (void)card;
    *green = (CUgreenCtx)description;
    return flags == CU_GREEN_CTX_DEFAULT_STREAM ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult convert(CUcontext *context, CUgreenCtx green) {
    *context = (CUcontext)green;
    return CUDA_SUCCESS;
}

TEST(slices_are_as_large_as_the_card_allows) {
    static const Provider h100 = {.driver = {.cuDevicePrimaryCtxRetain = retain,
                                             .cuDevicePrimaryCtxRelease = release,
                                             .cuDeviceGetDevResource = get_resource,
                                             .cuDevSmResourceSplitByCount = split,
                                             .cuDevResourceGenerateDesc = describe,
                                             .cuGreenCtxCreate = create,
                                             .cuCtxFromGreenCtx = convert}};
    const int parts_and_sms[][2] = {{2, 64}, {3, 40}, {4, 32}, {8, 16}, {10, 12}, {32, 4}};
    provider = &h100;
    for (int i = 0; i < COUNT_OF(parts_and_sms); i++) {
        Error error;
        Device slices[3] = {0};
        CHECK_OK(slices_create(slices, 2, parts_and_sms[i][0], &error), error);
        CHECK_EQUAL(slices[1].target.sm_count, parts_and_sms[i][1]);
        CHECK(slices[0].context && slices[0].context != slices[1].context && !slices[2].context);
        CHECK_EQUAL(primary_holds, 0);
    }
}

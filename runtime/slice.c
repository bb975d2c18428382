#include "runtime/choice.h"

/* The driver rounds a part up to what the hardware can group, so the largest size that yields enough must be sought:
 * an H100's 132 SMs make 8 parts of 16, but 4 of 32. Returns the SMs in a part, or 0. */
static unsigned cut(const CUdevResource *whole, unsigned parts, unsigned flags, CUdevResource *resources) {
    for (unsigned sms = whole->sm.smCount / parts; sms > 0; sms--) {
        unsigned made = parts;
        CUresult result = provider->driver.cuDevSmResourceSplitByCount(resources, &made, whole, NULL, flags, sms);
        if (result == CUDA_SUCCESS && made == parts) return resources[0].sm.smCount;
    }
    return 0;
}

/* Parts that follow the card's clusters are the first choice, unless they leave over a quarter of it idle. */
static bool cut_card(CUdevice card, unsigned parts, CUdevResource *resources) {
    CUdevResource whole = {0};
    if (provider->driver.cuDeviceGetDevResource(card, &whole, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS) return false;
    return 4 * parts * cut(&whole, parts, 0, resources) >= 3 * whole.sm.smCount ||
           cut(&whole, parts, CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING, resources) ||
           cut(&whole, parts, 0, resources);
}

static void create_context(Device *slice, CUdevResource *resource) {
    CUdevResourceDesc description;
    CU(cuDevResourceGenerateDesc(&description, resource, 1));
    CU(cuGreenCtxCreate(&slice->green, description, slice->card, CU_GREEN_CTX_DEFAULT_STREAM));
    CU(cuCtxFromGreenCtx(&slice->context, slice->green));
    slice->target.sm_count = (int)resource->sm.smCount;
}

bool slices_create(Device *slices, int count, int parts, Error *error) {
    if (!provider->driver.cuGreenCtxCreate) return fail(error, "--split needs NVIDIA driver 550 or later");
    CUcontext primary; /* green contexts live inside it, and hold it once they exist */
    CUdevResource resources[MAX_DEVICES] = {0};
    CU(cuDevicePrimaryCtxRetain(&primary, slices->card));
    bool possible = cut_card(slices->card, (unsigned)parts, resources);
    for (int i = 0; possible && i < count; i++) create_context(&slices[i], &resources[i]);
    CU(cuDevicePrimaryCtxRelease(slices->card));
    return possible || fail(error, "--split: the driver cannot cut the %d SMs of the %s into %d equal slices",
                            slices->target.sm_count, slices->name, parts);
}

void slice_destroy(const Device *slice) { CU(cuGreenCtxDestroy(slice->green)); }

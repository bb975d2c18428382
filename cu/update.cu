// Each thread updates four parameters. That is up to four 16-byte loads in flight, which is enough to fill the bus.
#include "cu/update.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) update(const UpdateArgs args) {
    grid_dependency_wait();
    int64_t first = ((int64_t)blockIdx.x * THREADS + threadIdx.x) * PER_THREAD;
    if (first >= args.count) return;
    Packed<float, PER_THREAD> gradient = *(const Packed<float, PER_THREAD> *)(args.gradient + first);
    Parameters<PER_THREAD> parameters = load_parameters<PER_THREAD>(args.update, first);
    update_parameters(args.update, update_rule(&args.update), first, parameters, gradient.values);
}

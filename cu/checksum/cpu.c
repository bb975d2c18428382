#include "cu/checksum/cpu.h"

#include "cu/checksum/args.h"

void checksum_twin(const void *args) {
    const ChecksumArgs *checksum = args;
    uint64_t sum = 0;
    for (int64_t i = 0; i < checksum->count; i++) sum += checksum_term(checksum, i);
    *checksum->sum += sum;
}

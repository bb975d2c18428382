#include "base/heap.h"
#include "tests/data/samples.h"

TEST(free_memory_is_the_least_that_the_machine_and_its_control_groups_allow) {
    create_text("r/proc/meminfo", "MemTotal: 9000 kB\nMemFree: 100 kB\nMemAvailable: 8000 kB\n");
    CHECK_EQUAL(memory_free_bytes("r"), 8000 * 1024);

    create_text("r/proc/self/cgroup", "0::/job/step\n");
    create_text("r/sys/fs/cgroup/job/step/memory.max", "max\n");
    create_text("r/sys/fs/cgroup/job/memory.max", "5000000\n");
    create_text("r/sys/fs/cgroup/job/memory.current", "4000000\n");
    create_text("r/sys/fs/cgroup/job/memory.stat", "anon 1000000\ninactive_file 2000000\nactive_file 1000000\n");
    CHECK_EQUAL(memory_free_bytes("r"), 4000000);
    create_text("r/sys/fs/cgroup/memory.high", "3000000\n");
    CHECK_EQUAL(memory_free_bytes("r"), 3000000);

    create_text("r/proc/self/cgroup", "5:cpu:/docker/1\n4:memory:/docker/1\n");
    create_text("r/sys/fs/cgroup/memory/memory.limit_in_bytes", "2000000\n");
    create_text("r/sys/fs/cgroup/memory/memory.usage_in_bytes", "2100000\n");
    CHECK_EQUAL(memory_free_bytes("r"), 0);
    create_text("r/sys/fs/cgroup/memory/memory.stat", "cache 9\ntotal_inactive_file 600000\n");
    CHECK_EQUAL(memory_free_bytes("r"), 500000);
}

/*     ./launch  ->  mpirun  ->  ./enter (in place of ssh)  ->  ./rank  ->  ringtrain
 *     ./launch  ->  srun    ->  a host's slurmd            ->  ./rank  ->  ringtrain */
#include "tests/ranks/cluster.h"

#include "base/file.h"
#include "base/heap.h"
#include "base/text.h"
#include "comm/ranks/library.h"

#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SUBNET "10.77.0." /* the bridge is 1, and a host is its letter's code */

typedef struct {
    const char *library, *program;
    const char *always, *on_loopback, *on_hosts; /* the last is followed by the list of hosts */
    const char *slurm_plugin;
} Mpi;

static const Mpi MPIS[] = {
    {"Open MPI", "$(command -v mpirun.openmpi || echo mpirun)",
     "--allow-run-as-root --oversubscribe --bind-to none --mca pml ob1",
     "--mca oob_tcp_if_include lo --mca btl self,vader",
     "--mca oob_tcp_keepalive_time 2 --mca oob_tcp_keepalive_intvl 1 --mca oob_tcp_keepalive_probes 3 "
     "--mca plm_rsh_agent \"$PWD/enter\" --mca plm_rsh_no_tree_spawn 1 --mca routed direct --mca btl self,vader,tcp "
     "--mca btl_tcp_if_include " SUBNET "0/24 --mca oob_tcp_if_include " SUBNET "0/24 --mca rmaps seq --hostfile",
     "pmix"},
    {"MPICH", "mpiexec.hydra", "", "-localhost 127.0.0.1",
     "-launcher rsh -launcher-exec \"$PWD/enter\" -localhost " SUBNET "1 -genv UCX_TLS tcp,self -f", "pmi2"},
};

static PRINTF_LIKE(1) bool shell(const char *format, ...) {
    char command[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    return system(command) == 0; /* NOLINT(cert-env33-c): the commands are this file's own */
}

static void write_script(const char *path, char *body) {
    char *text = heap_format("#!/bin/sh\n%s\n", body);
    write_text(path, text);
    CHECK(chmod(path, 0700) == 0);
    free(text);
    free(body);
}

static const Mpi *find_mpi(bool own) {
    if (!library_name()) test_skip("built without MPI=1");
    const Mpi *mpi = &MPIS[(strstr(library_name(), MPIS[1].library) != NULL) == own];
    if (own && !strstr(library_name(), mpi->library)) test_skip("the tests cannot launch %s", library_name());
    if (!shell("command -v %s >/dev/null", mpi->program)) test_skip("%s's launcher is not installed", mpi->library);
    return mpi;
}

static void launch_with(const char *launcher) {
    write_script("rank", heap_format("rank=${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-$PMIX_RANK}}\necho $$ >pid-$rank\n"
                                     "exec '%s' \"$@\" $(cat flags-$rank 2>/dev/null)",
                                     test_binary()));
    write_script("launch", heap_format("export TMPDIR=$PWD\nexec %s ./rank \"$@\" </dev/null", launcher));
    ringtrain_replace("./launch");
}

static void use_launcher(const Mpi *mpi, const char *before, const char *placement, const char *host_file, int ranks) {
    char *launcher =
        heap_format("%s %s %s %s %s -np %d", before, mpi->program, mpi->always, placement, host_file, ranks);
    launch_with(launcher);
    free(launcher);
}

static void use_loopback(const Mpi *mpi, int ranks) {
    setenv("UCX_TLS", "self,sm", 1);
    use_launcher(mpi, "", mpi->on_loopback, "", ranks);
}

void cluster_of_ranks(int ranks) { use_loopback(find_mpi(true), ranks); }
void cluster_under_wrong_launcher(int ranks) { use_loopback(find_mpi(false), ranks); }

/* Returns in a child, which is the first process of its namespace: when it ends, the kernel kills all others there. */
static void isolate(void) {
    if (!shell("command -v ip >/dev/null")) test_skip("iproute2's ip is not installed");
    if (unshare(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID) != 0) test_skip("making namespaces needs root");
    pid_t child = fork();
    int status = 0;
    if (child != 0)
        _exit(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 || mount("proc", "/proc", "proc", 0, NULL) != 0 ||
        mount("tmpfs", "/run", "tmpfs", 0, NULL) != 0 || mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL) != 0)
        test_skip("this machine does not allow mounts in a namespace");
    if (!shell("ip link set lo up && ip link add name hub type bridge && ip address add " SUBNET "1/24 dev hub && "
               "ip link set hub up && mkdir disk"))
        test_skip("this machine does not allow a bridge");
}

static void add_host(char host) {
    CHECK(shell("h=%c ip=" SUBNET "%d; [ -d disk-$h ] || { mkdir disk-$h && echo $h >name-$ip && ip netns add $h && "
                "ip link add to-$h type veth peer name eth0 netns $h && ip link set to-$h master hub up && "
                "ip -n $h address add $ip/24 dev eth0 && ip -n $h link set eth0 up && ip -n $h link set lo up; } && "
                "echo $ip >>hosts",
                host, host));
}

static void make_hosts(const char *letters) {
    isolate();
    for (const char *host = letters; *host; host++) add_host(*host);
    write_script("enter", heap_format("cd \"${0%%/*}\"; h=$(cat name-$1); shift\nexec ip netns exec $h unshare --uts "
                                      "sh -c \"hostname host-$h; mount --bind disk-$h disk; $*\""));
}

void cluster_of_hosts(const char *letters) {
    const Mpi *mpi = find_mpi(true);
    make_hosts(letters);
    use_launcher(mpi, "", mpi->on_hosts, "hosts", (int)strlen(letters));
}

void cluster_under_slurm(void) {
    const Mpi *mpi = find_mpi(true);
    if (!shell("for p in slurmctld slurmd sbatch; do command -v $p >/dev/null || exit 1; done"))
        test_skip("Slurm is not installed");
    make_hosts("abc");
    setenv("SLURM_CONF", "/run/slurm/slurm.conf", 1);
    setenv("SLURM_MPI_TYPE", mpi->slurm_plugin, 1);
    setenv("OMPI_MCA_pml", "ob1", 1);
    setenv("UCX_TLS", "tcp,self", 1);
    CHECK(shell("sh '%s/tests/ranks/slurm.sh' " SUBNET, test_source()));
    launch_with("srun --nodes=3 --kill-on-bad-exit");
}

void cluster_in_allocation(int ranks) {
    cluster_under_slurm();
    setenv("HYDRA_IFACE", "hub", 1); /* MPICH would have the nodes call this host by a name that they cannot reach */
    use_launcher(find_mpi(true), "salloc --quiet --nodes=3", "", "", ranks);
}

void cluster_add_flags(int rank, const char *flags) { CHECK(shell("echo '%s' >flags-%d", flags, rank)); }
void cluster_signal(int rank, int signal) { CHECK(shell("kill -%d $(cat pid-%d)", signal, rank)); }
void cluster_set_link(char host, bool up) { CHECK(shell("ip link set to-%c %s", host, up ? "up" : "down")); }

double cluster_bytes_sent(char host) {
    CHECK(shell("printf %%s $(ip netns exec %c cat /sys/class/net/eth0/statistics/tx_bytes) >sent", host));
    Error error;
    double bytes = 0;
    char *text = file_read("sent", 64, NULL, &error);
    CHECK_OK(text && text_to_real(text, 0, INFINITY, &bytes, &error), error);
    free(text);
    return bytes;
}

// The actor's steps that do what a container runtime would.
//
//   private                     take a mount namespace of its own
//   contain                     the same, and go on as PID 1 of a new PID namespace
//   mounts-of PID               join that process's mount namespace
//   enter PID                   join its PID namespace too, going on in a child and printing nothing
//   mount TYPE FOLDER OPTIONS
//   overlay LOWER FOLDER        show LOWER as FOLDER/merged, with an upper layer in memory
//   cgroup FOLDER               move there
//   seccomp                     die of the system call that x86-64 return probes make from 6.11 on
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "actor.h"

enum { URETPROBE_SYSCALL = 335 };

static void private_mounts(void) {
    MUST(unshare(CLONE_NEWNS) == 0);
    MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
}

static void contain(void) {
    MUST(unshare(CLONE_NEWPID) == 0);
    continue_in_child();
    private_mounts();
    MUST(mount("proc", "/proc", "proc", 0, NULL) == 0);
}

static void join(const char *pid, const char *kind) {
    char path[64], here[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%s/ns/%s", pid, kind);
    int namespace = open(path, O_RDONLY);
    MUST(getcwd(here, sizeof here));
    MUST(setns(namespace, 0) == 0);
    MUST(chdir(here) == 0);
    close(namespace);
}

static void enter(const char *pid) {
    join(pid, "pid");
    join(pid, "mnt");
    pid_t child = fork();
    MUST(child >= 0);
    if (child) supervise(child);
}

static void mount_step(void) {
    const char *type = word(), *folder = word(), *options = word();
    mkdir(folder, 0755);
    MUST(mount(type, folder, type, 0, strcmp(options, "-") ? options : NULL) == 0);
}

static void overlay(void) {
    char lower[PATH_MAX], here[PATH_MAX], options[4 * PATH_MAX];
    MUST(realpath(word(), lower));
    const char *folder = word();
    mkdir(folder, 0755);
    MUST(mount("tmpfs", folder, "tmpfs", 0, NULL) == 0);
    int back = open(".", O_RDONLY);
    MUST(chdir(folder) == 0 && getcwd(here, sizeof here));
    MUST(mkdir("upper", 0755) == 0 && mkdir("work", 0755) == 0 && mkdir("merged", 0755) == 0);
    snprintf(options, sizeof options, "lowerdir=%s,upperdir=%s/upper,workdir=%s/work", lower, here,
             here);
    MUST(mount("overlay", "merged", "overlay", 0, options) == 0);
    MUST(fchdir(back) == 0);
    close(back);
}

static void join_cgroup(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/cgroup.procs", folder);
    int file = open(path, O_WRONLY);
    MUST(write(file, "0", 1) == 1);
    close(file);
}

static void filter_system_calls(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, URETPROBE_SYSCALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

bool isolation_step(const char *step) {
    if (!strcmp(step, "private")) private_mounts();
    else if (!strcmp(step, "contain")) contain();
    else if (!strcmp(step, "mounts-of")) join(word(), "mnt");
    else if (!strcmp(step, "enter")) enter(word());
    else if (!strcmp(step, "mount")) mount_step();
    else if (!strcmp(step, "overlay")) overlay();
    else if (!strcmp(step, "cgroup")) join_cgroup(word());
    else if (!strcmp(step, "seccomp")) filter_system_calls();
    else return false;
    return true;
}

// The older names of ACL SHMEM or, with -DOPENSHMEM, another library that shares most of them.
#include <stdlib.h>

#ifndef OPENSHMEM
int shmem_init_attr(const int *rank_and_ranks) { return 0; }
#endif

void *shmem_malloc(size_t bytes) { return malloc(bytes); }
void shmem_free(void *address) { free(address); }

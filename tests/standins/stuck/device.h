// Makes the stand-ins behave as a device does: a sync waits for every rank's all-reduce.
#pragma once

enum { WAIT_BLOCKED, WAIT_POLLING, WAIT_SPINNING };

// The calling thread's syncs wait in the given way, and say "ready" after all-reduce `announced`.
// The ranks share the file that BOARD names, and there are WORLD_SIZE of them.
void device_open(int way, unsigned announced);
// Says "ready", and blocks in no runtime call until stdin has a byte or ends.
void device_gate(void);

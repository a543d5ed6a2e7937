// Calls back from its destructor, which runs under the dynamic loader's lock.
void (*on_unload)(void);

__attribute__((destructor)) static void leave(void) { on_unload(); }

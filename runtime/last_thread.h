// Implements sonde_helper_threads_watch_main_thread.
#ifndef SONDE_RUNTIME_LAST_THREAD_H
#define SONDE_RUNTIME_LAST_THREAD_H

// Each helper thread calls the first function when it starts, and the second before it ends.
void sonde__register_helper_thread(void);
void sonde__unregister_helper_thread(void);

// Call in a forked child, before it starts a helper thread.
void sonde__reset_helper_threads_after_fork(void);

#endif

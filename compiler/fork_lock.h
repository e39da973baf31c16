// Delays `fork` while the compiler thread holds a lock that would stay locked in the child. The
// state is process-wide and shared by all engines.
#ifndef SONDE_COMPILER_FORK_LOCK_H
#define SONDE_COMPILER_FORK_LOCK_H

// A `fork` on another thread blocks from sonde__block_fork until sonde__unblock_fork. Call
// sonde__block_fork with no lock held, and keep the critical section short.
void sonde__block_fork(void);
void sonde__unblock_fork(void);

#endif

// Converts SIGINT to a guest error, for a language that implements `request_user_interrupt`.
#ifndef SONDE_CLI_INTERRUPT_H
#define SONDE_CLI_INTERRUPT_H

#include <sonde/engine.h>

// Makes the next SIGINT interrupt `context`, unless the signal already has a handler. Subsequent
// signals have the default action.
void sonde__interrupt_enable(sonde_context *context);

// Restores the default action of SIGINT, unless the program has changed its disposition.
void sonde__interrupt_disable(void);

#endif

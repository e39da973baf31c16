// Sends dumps over TCP to a running Ideal Graph Visualizer (IGV).
#ifndef SONDE_COMPILER_DUMP_IGV_CLIENT_H
#define SONDE_COMPILER_DUMP_IGV_CLIENT_H

#include "compiler/dump/files.h"

typedef struct sonde__igv_client {
  char host[256], port[6];
} sonde__igv_client;

// Parses HOST:PORT. HOST may be in brackets, and defaults to 127.0.0.1 if empty. Returns false if
// `address` is invalid.
bool sonde__igv_parse_address(sonde__igv_client *self, const char *address);

// Sends the graphs in the mask `types` as one document, on a new connection. Returns nullptr on
// success, or an error message.
const char *sonde__igv_send_dump(const sonde__igv_client *self, const sonde__dump *dump,
                                 const sonde__dump_format *format, uint32_t types);

#endif

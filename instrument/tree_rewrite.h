// Updates the site index and probes when a language rewrites a published tree. All these functions
// require the tree lock.
#ifndef SONDE_INSTRUMENT_TREE_REWRITE_H
#define SONDE_INSTRUMENT_TREE_REWRITE_H

#include "instrument/binding.h"
#include "instrument/site_index.h"

// Implementations of sonde__root_hooks. `data` is the handler.
void sonde__rewrite_begin(void *data, sonde_root *root);
sonde_status sonde__rewrite_replace_child(void *data, sonde_root *root, sonde_child *slot,
                                          sonde_node *node);
void sonde__rewrite_end(void *data, sonde_root *root);

// Calls the language's `prepare_tags` with the tags that `binding` requests and that have not yet
// been prepared for the root.
void sonde__rewrite_prepare_tags(const sonde_binding *binding,
                                 sonde__root_instrumentation *root_state);

// Unfuses the nodes that hide a site that some binding matches, and fuses all others. The caller
// must then call sonde__root_increment_version.
void sonde__rewrite_update_fusions(sonde__handler *handler,
                                   sonde__root_instrumentation *root_state);

// Releases the tree lock, then dispatches queued source events and the load events of added sites.
void sonde__unlock_handler_and_report_loads(sonde__handler *handler,
                                            sonde__root_instrumentation *root_state);

#endif

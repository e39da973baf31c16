// Frees retired blocks after a grace period, that is, once every thread has polled.
#include "instrument/handler_internal.h"
#include <stdlib.h>
#include <utlist.h>

void sonde__retire_block(sonde__handler *self, sonde__retired_block *block) {
  LL_PREPEND(self->retired_blocks, block);
}

static void release_blocks(sonde__retired_block *list) {
  sonde__retired_block *block, *next;
  LL_FOREACH_SAFE(list, block, next) {
    block->release(block);
  }
}

typedef struct reclaim_action {
  sonde__action action;
  sonde__retired_block *blocks;
} reclaim_action;

static void finish_reclamation(sonde__action *action) {
  reclaim_action *self = (reclaim_action *)action;
  release_blocks(self->blocks);
  free(self);
}

void sonde__reclaim_retired_blocks(sonde__handler *self) {
  sonde__handler_lock(self);
  // On allocation failure, the blocks stay in `retired_blocks` until the next
  // sonde__reclaim_retired_blocks call.
  reclaim_action *reclaim = self->retired_blocks ? malloc(sizeof *reclaim) : nullptr;
  if (reclaim) {
    *reclaim =
        (reclaim_action){.action.on_done = finish_reclamation, .blocks = self->retired_blocks};
    self->retired_blocks = nullptr;
  }
  sonde__handler_unlock(self);
  if (reclaim) sonde__submit_shared_action(self->shared_state, &reclaim->action);
}

void sonde__free_retired_blocks(sonde__handler *self) {
  release_blocks(self->retired_blocks);
  self->retired_blocks = nullptr;
}

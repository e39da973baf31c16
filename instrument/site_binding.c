#include "instrument/control_request.h"
#include "instrument/probe.h"
#include "instrument/trace.h"
#include <utlist.h>

static void set_epoch(sonde__site_binding *self, uint64_t epoch) {
  atomic_store_explicit(&self->epoch, epoch,
                        memory_order_relaxed); // see sonde__site_binding_get_epoch
}

// The site binding is in both the binding's list and the probe's list, so searching the two in
// lockstep is bounded by the shorter list.
sonde__site_binding *sonde__site_binding_find(const sonde_binding *binding,
                                              const sonde__probe *probe) {
  for (sonde__site_binding *at_site = probe->site_bindings, *in_binding = binding->site_bindings;
       at_site && in_binding; at_site = at_site->next_at_site, in_binding = in_binding->next) {
    if (at_site->binding == binding) return at_site;
    if (in_binding->probe == probe) return in_binding;
  }
  return nullptr;
}

static void link_site_binding(sonde__site_binding *self, sonde_binding *binding,
                              sonde__probe *probe) {
  self->binding = binding;
  self->probe = probe;
  set_epoch(self, self->is_rejected ? 0 : ++binding->handler->serial);
  DL_PREPEND2(probe->site_bindings, self, prev_at_site, next_at_site);
  DL_APPEND(binding->site_bindings, self);
}

sonde__site_binding *sonde__site_binding_new(sonde_binding *binding, sonde__probe *probe) {
  sonde__site_binding *self = sonde__refcounted_new(sizeof *self);
  if (!self) return nullptr;
  self->listener = binding->callbacks.execution;
  self->listener.on_release = nullptr;
  link_site_binding(self, binding, probe);
  return self;
}

static void destroy_site_binding(sonde__site_binding *self) {
  if (self->listener.on_release) self->listener.on_release(self->listener.data);
  sonde__refcounted_release(&self->header);
}

static void call_factory(sonde__site_binding *self, sonde_binding *binding,
                         const sonde__probe *probe, sonde_frame *frame) {
  const sonde_factory *factory = &binding->callbacks.factory;
  sonde__checked_event checked = {.event = {SONDE_EVENT_NEW_SITE, binding, &probe->site, frame}};
  if (!factory->create || !factory->create(factory->data, &checked.event, &self->listener)) {
    self->listener = (sonde_listener){};
    self->is_rejected = true;
  }
  self->is_rejected |= checked.error.status != SONDE_OK;
}

bool sonde__site_binding_create_from_factory(sonde_binding *binding, sonde__probe *probe,
                                             sonde_frame *frame) {
  sonde__site_binding *self = sonde__refcounted_new(sizeof *self);
  if (self) {
    call_factory(self, binding, probe, frame);
    sonde__handler_lock(binding->handler);
    bool is_needed = sonde__binding_is_live(binding) && !sonde__site_binding_find(binding, probe);
    if (is_needed) link_site_binding(self, binding, probe);
    sonde__handler_unlock(binding->handler);
    if (!is_needed) destroy_site_binding(self);
  } else {
    sonde__binding_report_missed_events(binding, probe->site.root, nullptr);
  }
  sonde__binding_unpin(binding);
  return self != nullptr;
}

void sonde__site_bindings_disable_all(sonde_binding *binding) {
  sonde__site_binding *site_binding;
  DL_FOREACH(binding->site_bindings, site_binding) {
    set_epoch(site_binding, 0);
  }
}

void sonde__site_bindings_enable_all(sonde_binding *binding) {
  sonde__site_binding *site_binding;
  DL_FOREACH(binding->site_bindings, site_binding) {
    if (!site_binding->is_rejected && sonde__site_binding_get_epoch(site_binding) == 0) {
      set_epoch(site_binding, ++binding->handler->serial);
    }
  }
}

void sonde__site_bindings_release(sonde_binding *binding) {
  sonde__handler_lock(binding->handler);
  sonde__site_binding *list = binding->site_bindings, *site_binding, *next;
  binding->site_bindings = nullptr;
  DL_FOREACH(list, site_binding) {
    if (site_binding->probe)
      DL_DELETE2(site_binding->probe->site_bindings, site_binding, prev_at_site, next_at_site);
  }
  sonde__handler_unlock(binding->handler);
  DL_FOREACH_SAFE(list, site_binding, next) {
    destroy_site_binding(site_binding);
  }
}

void sonde__site_bindings_unlink(sonde__probe *probe, sonde__site_binding **unlinked) {
  sonde__site_binding *site_binding, *next;
  LL_FOREACH_SAFE2(probe->site_bindings, site_binding, next, next_at_site) {
    site_binding->probe = nullptr;
    // If pinning fails, the binding is being released, and sonde__site_bindings_release will
    // destroy `site_binding`.
    if (!sonde__binding_pin(site_binding->binding)) continue;
    DL_DELETE(site_binding->binding->site_bindings, site_binding);
    LL_PREPEND2(*unlinked, site_binding, next_at_site);
  }
  probe->site_bindings = nullptr;
}

void sonde__site_bindings_destroy_unlinked(sonde__site_binding *unlinked) {
  sonde__site_binding *site_binding, *next;
  LL_FOREACH_SAFE2(unlinked, site_binding, next, next_at_site) {
    sonde_binding *binding = site_binding->binding;
    destroy_site_binding(site_binding);
    sonde__binding_unpin(binding);
  }
}

static bool is_site_binding_event(const sonde_event *event) {
  return event->binding->kind->category == SONDE__EXECUTION && event->type != SONDE_EVENT_NEW_SITE;
}

// Does not invalidate compiled code, which tests the site binding's epoch at each event.
void sonde_event_switch_off(const sonde_event *event) {
  if (!is_site_binding_event(event)) return;
  sonde__probe *probe = (sonde__probe *)((char *)event->site - offsetof(sonde__probe, site));
  const sonde__handler *handler = event->binding->handler;
  sonde__handler_lock(handler);
  sonde__site_binding *site_binding = sonde__site_binding_find(event->binding, probe);
  if (site_binding && sonde__site_binding_get_epoch(site_binding) != 0) {
    set_epoch(site_binding, 0);
    sonde__trace_site(handler, &probe->site, "disabled");
    sonde__probe_invalidate(probe);
  }
  sonde__handler_unlock(handler);
}

#include "instrument/handler_internal.h"
#include <assert.h>
#include <sonde/language.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

static_assert(SONDE_FIRST_OWN_TAG == 1 << SONDE__STANDARD_TAG_COUNT,
              "SONDE__STANDARD_TAG_COUNT must match SONDE_FIRST_OWN_TAG");

const char *const sonde__standard_tags[SONDE__STANDARD_TAG_COUNT] = {
    "root", "root body",     "statement",      "expression",         "call", "branch", "loop",
    "try",  "read variable", "write variable", "constant condition",
};

constexpr sonde_tags STANDARD_TAGS = SONDE_FIRST_OWN_TAG - 1;

static sonde_tags get_own_tag(int index) {
  return (sonde_tags)SONDE_FIRST_OWN_TAG << index;
}

static sonde_status find_or_add_tag(sonde__tag_registry *self, const char *name, sonde_tags *out,
                                    sonde_error *error) {
  for (int i = 0; i < SONDE__STANDARD_TAG_COUNT; i++) {
    if (strcmp(sonde__standard_tags[i], name) != 0) continue;
    *out = 1U << i;
    return SONDE_OK;
  }
  for (int i = 0; i < SONDE__OWN_TAG_COUNT; i++) {
    if (!self->names[i]) self->names[i] = strdup(name);
    if (!self->names[i])
      return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a tag name");
    if (strcmp(self->names[i], name) != 0) continue;
    *out = get_own_tag(i);
    return SONDE_OK;
  }
  return sonde_error_set(error, SONDE_BAD_STATE, "cannot register tag '%s': the limit is %d tags",
                         name, SONDE__TAG_COUNT);
}

sonde_status sonde_tag_named(sonde_instrumenter *self, const char *name, sonde_tags *out,
                             sonde_error *error) {
  sonde__handler_lock(self->handler);
  sonde_status status = find_or_add_tag(&self->handler->tags, name, out, error);
  sonde__handler_unlock(self->handler);
  return status;
}

sonde_status sonde__tags_add_language(sonde__tag_registry *self, const sonde_language *language,
                                      sonde_error *error) {
  sonde__language_tag_map *tag_map = malloc(sizeof *tag_map);
  if (!tag_map)
    return sonde_error_set(error, SONDE_NO_MEMORY, "out of memory allocating a tag map");
  *tag_map =
      (sonde__language_tag_map){.language = language, .declared = language->tags & STANDARD_TAGS};
  LL_PREPEND(self->tag_maps, tag_map);

  for (int i = 0; language->own_tags && language->own_tags[i]; i++) {
    if (i == SONDE__OWN_TAG_COUNT) {
      return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                             "own_tags of language %s has more than %d entries", language->id,
                             SONDE__OWN_TAG_COUNT);
    }
    sonde_status status = find_or_add_tag(self, language->own_tags[i], &tag_map->own[i], error);
    if (status != SONDE_OK) return status;
    tag_map->declared |= tag_map->own[i];
  }
  return SONDE_OK;
}

void sonde__tags_destroy(sonde__tag_registry *self) {
  for (int i = 0; i < SONDE__OWN_TAG_COUNT; i++) free(self->names[i]);
  sonde__language_tag_map *tag_map, *next;
  LL_FOREACH_SAFE(self->tag_maps, tag_map, next) {
    free(tag_map);
  }
}

const sonde__language_tag_map *sonde__tags_find_map(const sonde__tag_registry *self,
                                                    const sonde_language *language) {
  sonde__language_tag_map *tag_map;
  LL_SEARCH_SCALAR(self->tag_maps, tag_map, language, language);
  return tag_map;
}

sonde_tags sonde__tags_export(const sonde__language_tag_map *self, sonde_tags tags) {
  sonde_tags exported = tags & STANDARD_TAGS & self->declared;
  for (int i = 0; i < SONDE__OWN_TAG_COUNT && tags >= get_own_tag(i); i++) {
    if (tags & get_own_tag(i)) exported |= self->own[i];
  }
  return exported;
}

sonde_tags sonde__tags_import(const sonde__language_tag_map *self, sonde_tags tags) {
  sonde_tags imported = tags & STANDARD_TAGS & self->declared;
  for (int i = 0; i < SONDE__OWN_TAG_COUNT; i++) {
    if (tags & self->own[i]) imported |= get_own_tag(i);
  }
  return imported;
}

sonde_status sonde__tags_check(const sonde_instrumenter *owner, sonde_tags tags,
                               sonde_error *error) {
  sonde_tags undeclared = owner->tag_map ? tags & ~owner->tag_map->declared : 0;
  if (!undeclared) return SONDE_OK;
  int bit = __builtin_ctz(undeclared);
  bool is_standard = bit < SONDE__STANDARD_TAG_COUNT;
  sonde__handler_lock(owner->handler);
  const char *name = is_standard ? sonde__standard_tags[bit]
                                 : owner->handler->tags.names[bit - SONDE__STANDARD_TAG_COUNT];
  sonde__handler_unlock(owner->handler);
  return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                         "%s does not declare the tag '%s'; add it to `%s` in its sonde_language",
                         owner->name, name ? name : "?", is_standard ? "tags" : "own_tags");
}

sonde_status sonde_query_tags(sonde_instrumenter *self, const sonde_root *root,
                              const sonde_node *node, sonde_tags *out, sonde_error *error) {
  const sonde_language *language = sonde_root_language(root);
  if (self->tag_map && self->tag_map->language != language) {
    return sonde_error_set(error, SONDE_BAD_ARGUMENT,
                           "language %s cannot query the tags of a node of language %s", self->name,
                           language->id);
  }
  sonde_tags tags = sonde_node_section(root, node).source ? node->tags : 0;
  *out = sonde__tags_export(sonde__tags_find_map(&self->handler->tags, language), tags);
  return SONDE_OK;
}

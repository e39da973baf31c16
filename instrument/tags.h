// An engine's tag registry. Nodes store language-specific tags in their language's numbering.
// Filters and sites use the engine's numbering, which maps each tag name to one bit in all
// languages.
#ifndef SONDE_INSTRUMENT_TAGS_H
#define SONDE_INSTRUMENT_TAGS_H

#include <sonde/instrument.h>

static constexpr int SONDE__TAG_COUNT = 32;
static constexpr int SONDE__STANDARD_TAG_COUNT = 11;
static constexpr int SONDE__OWN_TAG_COUNT = SONDE__TAG_COUNT - SONDE__STANDARD_TAG_COUNT;

extern const char *const sonde__standard_tags[SONDE__STANDARD_TAG_COUNT];

// Maps one language's tags to the engine's numbering. Immutable.
typedef struct sonde__language_tag_map {
  struct sonde__language_tag_map *next;
  const sonde_language *language;
  sonde_tags declared;                  // the language's declared tags, in the engine's numbering
  sonde_tags own[SONDE__OWN_TAG_COUNT]; // the engine's bit for each of `own_tags`, or 0
} sonde__language_tag_map;

// An engine's custom tag names and per-language tag maps. Initialize it with {}. The tree lock
// guards `names`, which is append-only.
typedef struct sonde__tag_registry {
  char *names[SONDE__OWN_TAG_COUNT];
  sonde__language_tag_map *tag_maps;
} sonde__tag_registry;

// Registers the `own_tags` of `language` and creates its tag map. Call it before the engine has a
// context.
sonde_status sonde__tags_add_language(sonde__tag_registry *self, const sonde_language *language,
                                      sonde_error *error);
void sonde__tags_destroy(sonde__tag_registry *self);

const sonde__language_tag_map *sonde__tags_find_map(const sonde__tag_registry *self,
                                                    const sonde_language *language);

// sonde__tags_export converts `tags` from the language's numbering to the engine's, and
// sonde__tags_import does the inverse. Both drop the tags that the language does not declare.
sonde_tags sonde__tags_export(const sonde__language_tag_map *self, sonde_tags tags);
sonde_tags sonde__tags_import(const sonde__language_tag_map *self, sonde_tags tags);

// Returns SONDE_BAD_ARGUMENT if `owner` belongs to a language that does not declare all of `tags`.
sonde_status sonde__tags_check(const sonde_instrumenter *owner, sonde_tags tags,
                               sonde_error *error);

#endif

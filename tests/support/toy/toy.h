// Toy, a language for testing the framework. Its source text describes the structure of one tree.
//
//   r(s1(e1 e2) l(s2) c1)
//
// Each word is a node, followed by its children in parentheses, which execute in order. A node's
// source section is its text. The first letter selects the node's kind and tags:
//
//   r  root          s  statement     e  expression     o  has the language-specific tag "odd"
//   n  has no tags   x  a statement without a section   i  a statement in `toy.inner_source`
//   l  a loop that runs its children three times        f  a statement that can fuse; see toy_fused
//   t  a statement that raises an error                 h  a statement that calls `toy.hook`
//   b  a branch statement that runs its children only if `toy.branch_direction` is true
//   a  a statement that runs its children only while `toy.assumption` is valid
//   cN a statement that calls `toy.callees[N]`, if it is not nullptr
#ifndef SONDE_TESTS_TOY_H
#define SONDE_TESTS_TOY_H

#include <sonde/language.h>

static constexpr int TOY_MAX_CALLEES = 10;
static constexpr int TOY_ITERATION_COUNT = 3;

extern const sonde_language toy_language;

// Global settings that a test may modify. Each test runs in a separate process.
typedef struct toy_settings {
  sonde_value (*hook)(sonde_node *node, sonde_frame *frame);
  sonde_root *callees[TOY_MAX_CALLEES]; // accessed atomically
  bool branch_direction;
  sonde_assumption assumption;
  sonde_source *inner_source;
  void (*before_publishing)(sonde_root *root, sonde_root_info *info);
} toy_settings;
extern toy_settings toy;

typedef struct toy_node {
  sonde_node base;
  sonde_children children;
  uint32_t number; // the number after the letter; for a loop, the index of its counter slot
  sonde_call_site site;
  char name[8];
} toy_node;

// Toy's node kinds. A toy_fused node does not execute its children, so their expression events are
// not sent.
extern const sonde_kind toy_list, toy_fused, toy_call, toy_hook, toy_throw, toy_loop, toy_iteration,
    toy_branch, toy_assume;

sonde_tags toy_get_tags(char letter);

// Returns the root that this thread parsed most recently.
sonde_root *toy_get_latest_root(void);
void toy_unload_root(sonde_root *root);

// Returns the child slot that holds the node named `name`.
sonde_child *toy_find_child(sonde_root *root, const char *name);

// Builds the nodes for `text`, with source sections that start at `offset`. In `text`, `@` refers
// to `old_node`. Call it after sonde_root_begin_change. Returns nullptr on allocation failure.
sonde_node *toy_build_tree(sonde_root *root, const char *text, uint32_t offset,
                           sonde_node *old_node);

// Replaces the node named `name` with the nodes for `text`, in which `@` refers to the replaced
// node. Begins and ends the tree change itself.
sonde_status toy_replace_node(sonde_root *root, const char *name, const char *text,
                              uint32_t offset);

sonde_value toy_raise_error(sonde_frame *frame, sonde_slot *top, const char *message);

#endif

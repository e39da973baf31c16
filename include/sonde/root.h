// Roots: building, publishing, rewriting and unloading the AST of a function.
//
//   sonde_root *root = sonde_root_new(frame, source);
//   sonde_node *body = ... sonde_node_new(root, &some_kind, start, length) ...;
//   sonde_root_publish(root, &(sonde_root_info){.name = "f", .body = body, .slot_count = 2});
//   ... sonde_call(...) ...
//   sonde_root_unload(root);
//
// Until it is published, a root and its nodes are private to the building thread, which sets fields
// directly. After publication, tools and the compiler may read them concurrently.
#ifndef SONDE_ROOT_H
#define SONDE_ROOT_H

#include <sonde/node.h>
#include <sonde/source.h>

SONDE_BEGIN_C

typedef sonde_value sonde__entry_fn(sonde_frame *caller, sonde_root *root, sonde_slot *window,
                                    uint64_t count);

// The fields of a root that the call path reads. All of them are private to the framework.
struct sonde_root {
  sonde__entry_fn *entry; // atomic: the entry point, in the interpreter or in compiled code
  sonde_child body;
  uint32_t slot_count, parameter_count;
  bool is_variadic;
  uint32_t calls_until_hot; // atomic: interpreted calls remaining until the root is reported as hot
  void *data;
};

typedef struct sonde_root_info {
  const char *name;       // copied; nullptr for an anonymous function
  uint32_t start, length; // the function's source section; a `length` of 0 means no section
  sonde_node *body;
  uint32_t slot_count;      // parameters, variables, temporaries and argument windows
  uint32_t parameter_count; // parameters occupy the first slots; missing arguments are null
  bool is_variadic;         // extra arguments are preserved; see sonde_frame_get_varargs
  bool is_internal;         // part of the language, not of the user's program
  bool is_hidden;           // never instrumented, and never reported to tools
  void *data;               // reserved for the language
} sonde_root_info;

// Creates an unpublished root in the language of `frame`. `source` may be nullptr.
//
// Ownership: retains `source`. The language must call sonde_root_unload for every root, published
//            or not, no later than in `destroy`.
// Threads:   the thread of `frame`.
// Errors:    returns nullptr on allocation failure.
sonde_root *sonde_root_new(const sonde_frame *frame, sonde_source *source);

// Allocates `size` zeroed, pointer-aligned bytes in the root's arena. The compiler treats their
// content as constant.
//
// Ownership: the root owns the result, until it is unloaded.
// Threads:   the building thread; after publication, any thread that holds the tree lock.
// Errors:    returns nullptr on allocation failure.
void *sonde_root_allocate(sonde_root *root, size_t size);

// sonde_node_new creates a zeroed node of `kind`, with the kind's tags and the given section.
// sonde_children_init initializes `list` with a copy of `nodes`. sonde_loop_new creates a loop
// node.
//
// A loop executes `iteration` until it completes abruptly. SONDE_BREAK ends the loop with null, and
// any other completion is propagated. Between iterations the loop polls, with the frame's first
// `live_slots` slots live, and may transfer to compiled code, so all loop state must be in slots.
// During the poll, the frame's current node is `iteration`.
//
// Ownership: as for sonde_root_allocate.
// Threads:   as for sonde_root_allocate.
// Errors:    return nullptr or false on allocation failure.
void *sonde_node_new(sonde_root *root, const sonde_kind *kind, uint32_t start, uint32_t length);
bool sonde_children_init(sonde_root *root, sonde_children *list, sonde_node *const *nodes,
                         uint32_t count);
sonde_node *sonde_loop_new(sonde_root *root, sonde_node *iteration, uint32_t live_slots);

// Adds another source to `root`, and returns the index to store in the `source` field of nodes
// whose sections are in it.
//
// Ownership: retains `source`.
// Threads:   as for sonde_root_allocate.
// Errors:    returns 0 on allocation failure, or if the root already has 65,535 sources.
uint16_t sonde_root_add_source(sonde_root *root, sonde_source *source);

// Makes the root callable and notifies tools. Publish every function when it is parsed, so that
// coverage includes functions that are never called. Publish no root from a source that has a
// syntax error.
//
// Ownership: copies `info`.
// Threads:   the building thread, once per root.
// Errors:    SONDE_NO_MEMORY, after which the only valid operation is sonde_root_unload.
sonde_status sonde_root_publish(sonde_root *root, const sonde_root_info *info);

// Notifies tools, then frees the tree, its probes and its machine code.
//
// Ownership: consumes `root`. No frame may be executing it, except on a deleted fiber.
// Threads:   any.
// Errors:    none.
void sonde_root_unload(sonde_root *root);

// Begin and end a *change*: a rewrite of a published tree. The tree lock is held between the two
// calls, and the caller may call sonde_node_become and set fields that the compiler treats as
// constant. Ending the change invalidates all compiled code that includes `root`. If only one
// thread executes the tree, a field that affects only performance, such as an inline cache that is
// validated on each use, may be set outside a change.
//
// Ownership: borrows `root`.
// Threads:   any. Do not run guest code or call a tool between the two calls.
// Errors:    none.
void sonde_root_begin_change(sonde_root *root);
void sonde_root_end_change(sonde_root *root);

// Changes the kind of `node` in place. `kind` must have the same size and children as the old kind,
// and may have SONDE_TAG_BRANCH only if the old kind has it. The node keeps its section, tags and
// probe.
//
// Ownership: borrows `kind` for the lifetime of the root.
// Threads:   the building thread; after publication, inside a change.
// Errors:    none.
void sonde_node_become(sonde_node *node, const sonde_kind *kind);

// Stores the subtree `node` in `child`, a possibly empty child slot of a published tree. New sites
// receive their probes before any thread can reach them. They are reported to tools when the change
// ends, unless an older site has the same section and tags. Existing nodes, obtained with
// sonde_child_node, may be moved below `node`; they keep their probes and counts.
//
// Ownership: the replaced subtree remains allocated until the root is unloaded, because it may
//            still be executing.
// Threads:   inside a change.
// Errors:    SONDE_NO_MEMORY.
sonde_status sonde_root_replace(sonde_root *root, sonde_child *child, sonde_node *node);

// Changes `node` to the kind `fused`, which implements some descendants inline instead of executing
// them. `hidden_tags` contains the tags of those descendants. While a binding matches any of them,
// the node reverts to its current kind, so both kinds must be valid at all times. Read children
// with sonde_child_node.
//
// Ownership: borrows `fused`, which must satisfy the requirements of sonde_node_become.
// Threads:   the building thread; after publication, inside a change.
// Errors:    on allocation failure, the node is unchanged.
void sonde_node_fuse(sonde_root *root, sonde_node *node, const sonde_kind *fused,
                     sonde_tags hidden_tags);

// Accessors for a published root. `node` must belong to `root`. An engine numbers its roots from 0;
// unlike addresses, numbers are never reused.
//
// Ownership: results are borrowed until the root is unloaded.
// Threads:   any.
// Errors:    none. A missing name is nullptr, and a missing section has a nullptr `source`.
uint64_t sonde_root_number(const sonde_root *root);
const char *sonde_root_name(const sonde_root *root);
const sonde_language *sonde_root_language(const sonde_root *root);
bool sonde_root_is_internal(const sonde_root *root);
sonde_section sonde_root_section(const sonde_root *root);
sonde_section sonde_node_section(const sonde_root *root, const sonde_node *node);

// Returns the language's node in `child`, skipping any wrapper, or nullptr if `child` is empty.
//
// Ownership: the result is borrowed from the root.
// Threads:   any.
// Errors:    none.
sonde_node *sonde_child_node(const sonde_child *child);

// The LLVM bitcode of a set of node files or of a tool's callbacks. The CMake function
// sonde_add_nodes generates it.
typedef struct sonde_module {
  const void *bitcode;
  size_t size;            // 0 in a build without the compiled tier
  void *const *addresses; // the addresses of all symbols that the bitcode references
  size_t address_count;
} sonde_module;

// For a kind's `on_snapshot`. sonde_snapshot_add makes `size` bytes outside the root constant for
// the compiler. sonde_snapshot_add_release_callback arranges a call of `release(data)`, on any
// thread, when the resulting code is freed or discarded. sonde_snapshot_add_module allows the
// compiler to inline the functions of `module`.
//
// Ownership: `bytes` is copied immediately. `module` is borrowed until the engine is deleted.
// Threads:   inside `on_snapshot`. `release` runs without the tree lock.
// Errors:    return false on allocation failure; the compilation is then abandoned, and `release`
//            is not called.
bool sonde_snapshot_add(sonde_snapshot *snapshot, const void *bytes, size_t size);
bool sonde_snapshot_add_release_callback(sonde_snapshot *snapshot, void (*release)(void *data),
                                         void *data);
void sonde_snapshot_add_module(sonde_snapshot *snapshot, const sonde_module *module);

SONDE_END_C

#endif

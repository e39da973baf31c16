#include "compiler/worker/graphs.h"
#include "compiler/dump/graph_encoder.h"
#include "compiler/worker/diagnostics.h"
#include <inttypes.h>
#include <llvm-c/Disassembler.h>
#include <sonde/array.h>
#include <string.h>
#include <uthash.h>

// Maps a value or block to its node ID, or an address without a symbol to its sequence number.
typedef struct id_entry {
  uint64_t key;
  uint32_t id;
  uint32_t block; // for a block, its block index; `id` is then its first node
  UT_hash_handle hh;
} id_entry;

typedef struct ir_encoder {
  FILE *out;
  const bitcode_modules *modules;
  memory_arena arena;
  id_entry *values, *addresses;
  SONDE_ARRAY(LLVMValueRef) constants; // in ID order
  uint32_t node_count;                 // excluding constants
} ir_encoder;

static id_entry *find_id_entry(id_entry *table, uint64_t key) {
  id_entry *found;
  HASH_FIND(hh, table, &key, sizeof key, found);
  return found;
}

static id_entry *add_id_entry(ir_encoder *self, id_entry **table, uint64_t key, uint32_t id) {
  id_entry *entry = ARENA_NEW(&self->arena, id_entry);
  *entry = (id_entry){.key = key, .id = id};
  HASH_ADD(hh, *table, key, sizeof key, entry);
  return entry;
}

static uint32_t get_node_id(const ir_encoder *self, const void *value) {
  return find_id_entry(self->values, (uintptr_t)value)->id;
}

// Node labels

typedef struct label {
  char text[160];
} label;

// Returns whether `bits` is in the address range of the heap and shared libraries on Linux. Guest
// integers are rarely in that range.
static bool is_likely_address(uint64_t bits) {
  return bits >> 44 != 0 && bits >> 48 == 0;
}

static label format_address(ir_encoder *self, uint64_t address) {
  label name;
  const char *symbol = modules_get_name(self->modules, address);
  const id_entry *entry = find_id_entry(self->addresses, address);
  if (!symbol && !entry)
    entry = add_id_entry(self, &self->addresses, address, HASH_COUNT(self->addresses));
  if (symbol) {
    (void)snprintf(name.text, sizeof name.text, "@%s", symbol);
  } else {
    (void)snprintf(name.text, sizeof name.text, "@address%u", entry->id);
  }
  return name;
}

static label format_constant(ir_encoder *self, LLVMValueRef constant) {
  bool is_pointer = LLVMIsAConstantExpr(constant) && LLVMGetConstOpcode(constant) == LLVMIntToPtr;
  if (is_pointer) constant = LLVMGetOperand(constant, 0);
  label name = {"constant"};
  size_t length;
  LLVMBool is_inexact;
  if (LLVMIsAConstantInt(constant) && LLVMGetIntTypeWidth(LLVMTypeOf(constant)) <= 64) {
    uint64_t bits = LLVMConstIntGetZExtValue(constant);
    if (is_pointer || is_likely_address(bits)) return format_address(self, bits);
    bool is_bit = LLVMGetIntTypeWidth(LLVMTypeOf(constant)) == 1;
    (void)snprintf(name.text, sizeof name.text, "%lld",
                   is_bit ? (long long)bits : LLVMConstIntGetSExtValue(constant));
  } else if (LLVMIsAConstantFP(constant)) {
    (void)snprintf(name.text, sizeof name.text, "%#.17g",
                   LLVMConstRealGetDouble(constant, &is_inexact));
  } else if (LLVMIsAGlobalValue(constant)) {
    (void)snprintf(name.text, sizeof name.text, "@%s", LLVMGetValueName2(constant, &length));
  } else if (LLVMIsUndef(constant) || LLVMIsNull(constant)) {
    (void)snprintf(name.text, sizeof name.text, LLVMIsNull(constant) ? "null" : "undefined");
  }
  return name;
}

static const char *opcode_to_string(LLVMOpcode opcode) {
  // clang-format off
  static const char *const names[] = {
      [LLVMRet] = "ret", [LLVMBr] = "br", [LLVMSwitch] = "switch", [LLVMCall] = "call",
      [LLVMUnreachable] = "unreachable", [LLVMPHI] = "phi", [LLVMSelect] = "select",
      [LLVMAdd] = "add", [LLVMSub] = "sub", [LLVMMul] = "mul", [LLVMUDiv] = "udiv",
      [LLVMSDiv] = "sdiv", [LLVMURem] = "urem", [LLVMSRem] = "srem", [LLVMShl] = "shl",
      [LLVMLShr] = "lshr", [LLVMAShr] = "ashr", [LLVMAnd] = "and", [LLVMOr] = "or",
      [LLVMXor] = "xor", [LLVMFNeg] = "fneg", [LLVMFAdd] = "fadd", [LLVMFSub] = "fsub",
      [LLVMFMul] = "fmul", [LLVMFDiv] = "fdiv", [LLVMFRem] = "frem", [LLVMICmp] = "icmp",
      [LLVMFCmp] = "fcmp", [LLVMAlloca] = "alloca", [LLVMLoad] = "load", [LLVMStore] = "store",
      [LLVMGetElementPtr] = "getelementptr", [LLVMTrunc] = "trunc", [LLVMZExt] = "zext",
      [LLVMSExt] = "sext", [LLVMFPToUI] = "fptoui", [LLVMFPToSI] = "fptosi",
      [LLVMUIToFP] = "uitofp", [LLVMSIToFP] = "sitofp", [LLVMFPTrunc] = "fptrunc",
      [LLVMFPExt] = "fpext", [LLVMPtrToInt] = "ptrtoint", [LLVMIntToPtr] = "inttoptr",
      [LLVMBitCast] = "bitcast", [LLVMExtractValue] = "extractvalue", [LLVMFreeze] = "freeze",
      [LLVMInsertValue] = "insertvalue", [LLVMFence] = "fence", [LLVMAtomicRMW] = "atomicrmw",
      [LLVMAtomicCmpXchg] = "cmpxchg",
  };
  // clang-format on
  return opcode < sizeof names / sizeof names[0] && names[opcode] ? names[opcode] : "instruction";
}

// Returns the part of the label that follows the opcode.
static label format_label_suffix(ir_encoder *self, LLVMValueRef instruction) {
  static const char *const integer_predicates[] = {"eq",  "ne",  "ugt", "uge", "ult",
                                                   "ule", "sgt", "sge", "slt", "sle"};
  static const char *const float_predicates[] = {"false", "oeq", "ogt", "oge", "olt", "ole",
                                                 "one",   "ord", "uno", "ueq", "ugt", "uge",
                                                 "ult",   "ule", "une", "true"};
  label name = {""};
  const char *variant = "";
  if (LLVMIsAICmpInst(instruction)) {
    variant = integer_predicates[LLVMGetICmpPredicate(instruction) - LLVMIntEQ];
  } else if (LLVMIsAFCmpInst(instruction)) {
    variant = float_predicates[LLVMGetFCmpPredicate(instruction)];
  } else if (LLVMIsAExtractValueInst(instruction) || LLVMIsAInsertValueInst(instruction)) {
    variant = LLVMGetIndices(instruction)[0] == 0 ? "first" : "second";
  } else if (LLVMIsACallInst(instruction) && LLVMIsAConstant(LLVMGetCalledValue(instruction))) {
    return format_constant(self, LLVMGetCalledValue(instruction));
  }
  (void)snprintf(name.text, sizeof name.text, "%s", variant);
  return name;
}

// ID assignment. Each block has a begin node, then the parameters (entry block only), then its
// instructions. Constants follow the last block.

static uint32_t count_inputs(LLVMValueRef instruction) {
  bool has_constant_callee =
      LLVMIsACallInst(instruction) && LLVMIsAConstant(LLVMGetCalledValue(instruction));
  return count_operands(instruction) - has_constant_callee;
}

#define FOR_EACH_INSTRUCTION(each, block)                        \
  for (LLVMValueRef each = LLVMGetFirstInstruction(block); each; \
       (each) = LLVMGetNextInstruction(each))

static void assign_constant_ids(ir_encoder *self, LLVMValueRef instruction) {
  for (uint32_t i = 0; i < count_inputs(instruction); i++) {
    LLVMValueRef input = get_operand(instruction, i);
    if (find_id_entry(self->values, (uintptr_t)input)) continue;
    add_id_entry(self, &self->values, (uintptr_t)input,
                 self->node_count + (uint32_t)self->constants.count);
    if (!sonde_array_push(&self->constants, input))
      exit_with_failure("out of memory encoding a graph");
  }
}

static void assign_node_ids(ir_encoder *self, LLVMValueRef function) {
  uint32_t block_count = 0;
  LLVMBasicBlockRef first = LLVMGetFirstBasicBlock(function);
  for (LLVMBasicBlockRef block = first; block; block = LLVMGetNextBasicBlock(block)) {
    add_id_entry(self, &self->values, (uintptr_t)block, self->node_count++)->block = block_count++;
    for (unsigned i = 0; block == first && i < LLVMCountParams(function); i++) {
      add_id_entry(self, &self->values, (uintptr_t)LLVMGetParam(function, i), self->node_count++);
    }
    FOR_EACH_INSTRUCTION(instruction, block)
    add_id_entry(self, &self->values, (uintptr_t)instruction, self->node_count++);
  }
  for (LLVMBasicBlockRef block = first; block; block = LLVMGetNextBasicBlock(block)) {
    FOR_EACH_INSTRUCTION(instruction, block) assign_constant_ids(self, instruction);
  }
}

// Graph encoding

static bool is_fixed_instruction(LLVMValueRef instruction) {
  switch (LLVMGetInstructionOpcode(instruction)) {
  case LLVMLoad:
  case LLVMStore:
  case LLVMCall:
  case LLVMFence:
  case LLVMAtomicRMW:
  case LLVMAtomicCmpXchg: return true;
  default: return LLVMIsATerminatorInst(instruction) != nullptr;
  }
}

static void write_next_edge(const ir_encoder *self, LLVMValueRef next) {
  while (!is_fixed_instruction(next)) next = LLVMGetNextInstruction(next);
  sonde__encode_edge(self->out, SONDE__COMMAND_SUCCESSOR, get_node_id(self, next), "next");
}

static const char *get_node_category(LLVMValueRef instruction) {
  if (LLVMIsAPHINode(instruction)) return "phi";
  if (!LLVMIsATerminatorInst(instruction))
    return is_fixed_instruction(instruction) ? "fixed" : "floating";
  unsigned successor_count = LLVMGetNumSuccessors(instruction);
  if (successor_count == 1) return "end";
  return successor_count == 0 ? "controlSink" : "controlSplit";
}

static void write_successors(const ir_encoder *self, LLVMValueRef terminator) {
  unsigned count = LLVMGetNumSuccessors(terminator);
  for (unsigned i = 0; i < count; i++) {
    const id_entry *target =
        find_id_entry(self->values, (uintptr_t)LLVMGetSuccessor(terminator, i));
    const char *name = i == 0 ? "trueSuccessor" : "falseSuccessor";
    if (count == 1) name = "next";
    if (LLVMIsASwitchInst(terminator)) name = "successors";
    sonde__encode_edge(self->out, SONDE__COMMAND_SUCCESSOR, target->id, "%s", name);
    sonde__encode_block_successor(self->out, target->block);
  }
}

static bool is_cold_call(LLVMValueRef instruction) {
  return LLVMIsACallInst(instruction) &&
         LLVMGetCallSiteEnumAttribute(instruction, (LLVMAttributeIndex)LLVMAttributeFunctionIndex,
                                      get_attribute_kind("cold"));
}

static void write_instruction(ir_encoder *self, LLVMValueRef instruction) {
  FILE *out = self->out;
  const char *opcode = opcode_to_string(LLVMGetInstructionOpcode(instruction));
  label variant = format_label_suffix(self, instruction);
  sonde__encode_node(out, opcode, "%s%s%s%s", is_cold_call(instruction) ? "cold " : "", opcode,
                     variant.text[0] ? " " : "", variant.text);
  sonde__encode_property(out, "category", "%s", get_node_category(instruction));
  char *type = LLVMPrintTypeToString(LLVMTypeOf(instruction));
  sonde__encode_property(out, "type", "%s", type);
  LLVMDisposeMessage(type);

  bool is_phi = LLVMIsAPHINode(instruction) != nullptr;
  if (is_phi) {
    uint32_t merge = get_node_id(self, LLVMGetInstructionParent(instruction));
    sonde__encode_edge(out, SONDE__COMMAND_INPUT, merge, "merge");
  }
  for (uint32_t i = 0; i < count_inputs(instruction); i++) {
    LLVMValueRef input = get_operand(instruction, i);
    if (LLVMValueIsBasicBlock(input)) continue;
    sonde__encode_edge(out, SONDE__COMMAND_INPUT, get_node_id(self, input), "%u", i);
  }
  if (LLVMIsATerminatorInst(instruction)) {
    write_successors(self, instruction);
  } else if (is_fixed_instruction(instruction)) {
    write_next_edge(self, LLVMGetNextInstruction(instruction));
  }
}

static void write_block(ir_encoder *self, LLVMValueRef function, LLVMBasicBlockRef block) {
  sonde__encode_block(self->out);
  sonde__encode_node(self->out, "begin", "B%u",
                     find_id_entry(self->values, (uintptr_t)block)->block);
  sonde__encode_property(self->out, "category", "begin");
  write_next_edge(self, LLVMGetFirstInstruction(block));
  for (unsigned i = 0; !LLVMGetPreviousBasicBlock(block) && i < LLVMCountParams(function); i++) {
    sonde__encode_node(self->out, "parameter", "parameter %u", i);
  }
  FOR_EACH_INSTRUCTION(instruction, block) write_instruction(self, instruction);
}

void encode_function_graph(FILE *out, const bitcode_modules *modules, LLVMValueRef function,
                           const char *title, bool is_clean) {
  ir_encoder self = {.out = out, .modules = modules};
  arena_init(&self.arena);
  assign_node_ids(&self, function);

  sonde__encode_graph_begin(out, SONDE_GRAPH_IR, title, is_clean);
  for (LLVMBasicBlockRef block = LLVMGetFirstBasicBlock(function); block;
       block = LLVMGetNextBasicBlock(block)) {
    write_block(&self, function, block);
  }
  for (size_t i = 0; i < self.constants.count; i++) {
    sonde__encode_node(out, "constant", "%s", format_constant(&self, self.constants.items[i]).text);
  }
  sonde__encode_graph_end(out);

  HASH_CLEAR(hh, self.values);
  HASH_CLEAR(hh, self.addresses);
  sonde_array_free(&self.constants);
  arena_destroy(&self.arena);
}

void encode_machine_code(FILE *out, const llvm_backend *backend) {
  char *triple = LLVMGetTargetMachineTriple(backend->target_machine);
  LLVMDisasmContextRef disassembler = LLVMCreateDisasm(triple, nullptr, 0, nullptr, nullptr);
  if (!disassembler) exit_with_failure("LLVM has no disassembler for target %s", triple);
  LLVMDisposeMessage(triple);
  LLVMSetDisasmOptions(disassembler, LLVMDisassembler_Option_PrintImmHex);

  sonde__encode_graph_begin(out, SONDE_GRAPH_CODE, "machine code", false);
  sonde__encode_block(out);
  for (size_t offset = 0, size = 1; offset < backend->code_layout.entry_size && size > 0;
       offset += size) {
    char text[200] = "";
    size = LLVMDisasmInstruction(
        disassembler, backend->buffer + backend->code_layout.entry_offset + offset,
        backend->code_layout.entry_size - offset, offset, text, sizeof text);
    for (char *tab = strchr(text, '\t'); tab; tab = strchr(tab, '\t')) *tab = ' ';
    sonde__encode_node(out, "machine", "%04zx:%s", offset, size ? text : " unknown");
  }
  sonde__encode_graph_end(out);
  LLVMDisasmDispose(disassembler);
}

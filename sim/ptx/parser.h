// The syntax of a PTX module. The parser knows no opcode; its views point into the text that it was given.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sim/ptx/type.h"

namespace tilepp::sim::ptx {

struct Operand {
  enum Kind {
    symbol,   // name + value
    integer,  // value
    f32,      // value holds the bits
    f64,
    address,  // [items]
    vector,   // {items}
    list,     // (items)
    pair,     // items[0]|items[1]
  };
  Kind kind = integer;
  std::string name;
  uint64_t value = 0;
  bool negated = false;  // !name
  std::vector<Operand> items;

  // A literal's bits as a value of `type`.
  uint64_t literal(Type type) const;
};

// The outermost caller of inlined code.
struct Location {
  int file = 0;
  int line = 0;
};

struct Instruction {
  std::string_view opcode;
  std::vector<std::string_view> modifiers;
  std::optional<Operand> guard;
  std::vector<Operand> operands;
  Location location;
  int ptx_line = 0;
};

struct Variable {
  std::string_view space;  // reg, param, local, shared, global or const
  std::string_view name;
  Type type;
  uint64_t elements = 1;
  uint64_t alignment = 1;
  uint64_t register_count = 0;  // N in `%r<N>`
  bool is_extern = false;
  std::vector<Operand> initializer;

  uint64_t bytes() const { return elements * type.bytes(); }
};

struct Label {
  std::string_view name;
  std::vector<Operand> branch_targets;  // if it names a `.branchtargets` list and not a place
};

struct Scope {
  std::vector<std::variant<Instruction, Variable, Label, Scope>> statements;
};

struct Function {
  std::string_view name;
  bool is_kernel = false;
  std::vector<Variable> results;
  std::vector<Variable> parameters;
  std::map<std::string_view, std::vector<uint64_t>> directives;  // maxntid, reqntid and the like
  Scope body;
};

struct Module {
  std::string_view target;
  std::map<int, std::string> files;
  std::vector<Variable> variables;
  std::vector<Function> functions;  // those with a body
};

// Throws an invalid_ptx fault for malformed text.
Module parse(std::string_view text);

}  // namespace tilepp::sim::ptx

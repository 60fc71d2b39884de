#pragma once

// Shorthands for writing IR by hand.

#include "ir/function.h"

namespace tilepp::ir {

template <class Node>
Stmt at(int line, Node node) {
  return make(Location("user.cpp", line), std::move(node));
}
template <class Node>
Stmt stmt(Node node) {
  return at(1, std::move(node));
}

inline Buffer buffer(std::string name, Space space, int64_t size = 8, DType dtype = i64) {
  return make_buffer(std::move(name), space, dtype, {constant(size)}, {});
}
inline Element element(const Buffer& of, Expr index) { return {whole(of), {std::move(index)}}; }
inline Element element(const Buffer& of, int64_t index) { return element(of, constant(index)); }

inline Stmt kernel(Block body, const Variable& block = make_variable("block"), int64_t blocks = 1) {
  return stmt(Kernel{{block}, {constant(blocks)}, {}, std::move(body)});
}
inline Stmt parallel(const Variable& index, Block body) {
  return stmt(Parallel{{index}, {constant(8)}, std::move(body)});
}
inline Stmt serial(const Variable& index, Expr stop, Block body) {
  return stmt(For{index, constant(0), std::move(stop), constant(1), std::move(body)});
}

/// A function of one inout tensor.
inline Function function_of(const Buffer& tensor, Block body) {
  return {"f", {{Parameter::Role::inout, tensor}}, {}, std::move(body)};
}

}  // namespace tilepp::ir

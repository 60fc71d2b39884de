#include "sim/ptx/parser.h"

#include <array>
#include <bit>
#include <charconv>
#include <cstdlib>
#include <utility>

#include "sim/fault.h"
#include "sim/ptx/lexer.h"

namespace tilepp::sim::ptx {
namespace {

constexpr int kMaxNesting = 200;
constexpr uint64_t kMaxElements = uint64_t{1} << 32;

bool is_space(std::string_view name) {
  return name == "reg" || name == "param" || name == "local" || name == "shared" || name == "global" || name == "const";
}

template <class T, class... Base>
bool read_whole(std::string_view text, T& value, Base... base) {
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end();
}

std::optional<Operand> read_number(std::string_view text) {
  Operand result;
  if (text.find('.') != std::string_view::npos) {
    double value = 0;
    if (!read_whole(text, value)) return std::nullopt;
    return Operand{.kind = Operand::f64, .value = std::bit_cast<uint64_t>(value)};
  }
  if (text.ends_with('U')) text.remove_suffix(1);
  int base = 10;
  if (text.size() > 1 && text[0] == '0') {
    const char prefix = static_cast<char>(text[1] | ' ');
    if (prefix == 'f') result.kind = Operand::f32;
    if (prefix == 'd') result.kind = Operand::f64;
    base = prefix == 'x' || result.kind != Operand::integer ? 16 : prefix == 'b' ? 2 : 8;
    text.remove_prefix(base == 8 ? 1 : 2);
  }
  if (!read_whole(text, result.value, base)) return std::nullopt;
  return result;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  Module parse_module() {
    while (lexer_.peek().kind != Token::end) parse_top_level();
    if (module_.target.empty()) lexer_.fail_expecting("a .target directive");
    return std::move(module_);
  }

 private:
  using Position = std::array<uint64_t, 3>;  // file, line and column

  bool at(Token::Kind kind) const { return lexer_.peek().kind == kind; }
  bool at_variable() const { return at(Token::directive) && is_space(lexer_.peek().text); }

  void check_nesting(int depth) const {
    if (depth > kMaxNesting) lexer_.fail_expecting(fmt::format("at most {} levels of nesting", kMaxNesting));
  }

  void skip_past(char punctuation) {
    while (!lexer_.accept(punctuation)) {
      if (at(Token::end)) lexer_.expect(punctuation);
      lexer_.next();
    }
  }

  void parse_top_level() {
    if (lexer_.accept_directive("version") || lexer_.accept_directive("address_size")) {
      parse_number();
    } else if (lexer_.accept_directive("target")) {
      module_.target = lexer_.expect(Token::word, "an architecture");
      while (lexer_.accept(',')) lexer_.next();
    } else if (lexer_.accept_directive("file")) {
      const auto index = static_cast<int>(parse_number().value);
      module_.files[index] = unescape(lexer_.expect(Token::string, "a file name"));
      while (lexer_.accept(',')) parse_number();
    } else if (lexer_.accept_directive("section")) {
      skip_past('}');
    } else if (lexer_.accept_directive("pragma")) {
      skip_past(';');
    } else {
      parse_definition();
    }
  }

  void parse_definition() {
    const bool is_extern = lexer_.accept_directive("extern");
    for (const auto* linkage : {"visible", "weak", "common"}) lexer_.accept_directive(linkage);
    if (at_variable()) {
      module_.variables.push_back(parse_variable());
      module_.variables.back().is_extern = is_extern;
      lexer_.expect(';');
      return;
    }
    Function function{.is_kernel = lexer_.accept_directive("entry")};
    if (!function.is_kernel && !lexer_.accept_directive("func")) lexer_.fail_expecting("a variable or a function");
    function.results = parse_parameters();
    function.name = lexer_.expect(Token::word, "a function's name");
    function.parameters = parse_parameters();
    parse_function_directives(function);
    if (lexer_.accept(';')) return;
    lexer_.expect('{');
    location_ = {};
    function.body = parse_scope(0);
    module_.functions.push_back(std::move(function));
  }

  void parse_function_directives(Function& function) {
    while (at(Token::directive)) {
      if (lexer_.accept_directive("pragma")) {
        skip_past(';');
        continue;
      }
      auto& values = function.directives[lexer_.next().text];
      while (at(Token::number) || lexer_.accept(',')) values.push_back(parse_number().value);
    }
  }

  std::vector<Variable> parse_parameters() {
    std::vector<Variable> parameters;
    if (!lexer_.accept('(') || lexer_.accept(')')) return parameters;
    do {
      parameters.push_back(parse_variable());
    } while (lexer_.accept(','));
    lexer_.expect(')');
    return parameters;
  }

  Variable parse_variable() {
    if (!at_variable()) lexer_.fail_expecting("a state space");
    Variable variable{.space = lexer_.next().text};
    bool is_pointer = false;  // what follows .ptr describes the memory pointed to
    while (at(Token::directive)) {
      if (lexer_.accept_directive("align")) {
        const uint64_t alignment = parse_number().value;
        if (!std::has_single_bit(alignment) || alignment > 65536) lexer_.fail_expecting("a valid alignment before");
        if (!is_pointer) variable.alignment = alignment;
      } else if (lexer_.accept_directive("ptr")) {
        is_pointer = true;
      } else if (const auto type = find_type(lexer_.peek().text)) {
        variable.type = *type;
        lexer_.next();
      } else if (is_pointer && at_variable()) {
        lexer_.next();
      } else {
        lexer_.fail_expecting("a type");
      }
    }
    variable.alignment = std::max<uint64_t>(variable.alignment, variable.type.bytes());
    return parse_declarator(variable);
  }

  Variable parse_declarator(Variable variable) {
    variable.name = lexer_.expect(Token::word, "a variable's name");
    variable.elements = 1;
    variable.register_count = 0;
    if (lexer_.accept('<')) {
      variable.register_count = parse_number().value;
      lexer_.expect('>');
    }
    while (lexer_.accept('[')) {
      const uint64_t extent = at(Token::number) ? parse_number().value : 0;
      variable.elements *= extent;
      if (extent >= kMaxElements || variable.elements >= kMaxElements) {
        lexer_.fail_expecting("an array of fewer than 2^32 elements before");
      }
      lexer_.expect(']');
    }
    if (lexer_.accept('=')) {
      Operand value = parse_operand(0);
      variable.initializer = value.kind == Operand::vector ? std::move(value.items) : std::vector{value};
      variable.elements = std::max<uint64_t>(variable.elements, variable.initializer.size());
    }
    return variable;
  }

  Scope parse_scope(int depth) {
    check_nesting(depth);
    Scope scope;
    while (!lexer_.accept('}')) {
      if (lexer_.accept('{')) {
        scope.statements.emplace_back(parse_scope(depth + 1));
      } else if (lexer_.accept_directive("loc")) {
        parse_location();
      } else if (lexer_.accept_directive("pragma")) {
        parse_pragma();
      } else if (at_variable()) {
        const Variable first = parse_variable();
        scope.statements.emplace_back(first);
        while (lexer_.accept(',')) scope.statements.emplace_back(parse_declarator(first));
        lexer_.expect(';');
      } else if (!lexer_.accept(';')) {
        parse_label_or_instruction(scope);
      }
    }
    return scope;
  }

  // The optimizer says which bytes of a load that it widened the program asked for.
  void parse_pragma() {
    constexpr std::string_view kPrefix = "used_bytes_mask ";
    if (const std::string_view text = lexer_.peek().text; text.starts_with(kPrefix))
      used_bytes_ = std::strtoull(std::string(text.substr(kPrefix.size())).c_str(), nullptr, 0);
    skip_past(';');
  }

  Position parse_position() { return {parse_number().value, parse_number().value, parse_number().value}; }

  // `inlined_at` names an earlier .loc, which may itself have been inlined.
  void parse_location() {
    const Position position = parse_position();
    Location outermost{static_cast<int>(position[0]), static_cast<int>(position[1])};
    while (lexer_.accept(',')) {
      if (lexer_.expect(Token::word, "function_name or inlined_at") != "inlined_at") {
        if (!lexer_.accept_directive("debug_str")) lexer_.expect(Token::word, "a label");
        if (lexer_.accept('+')) parse_number();
        continue;
      }
      const Position caller = parse_position();
      const auto known = outermost_.find(caller);
      outermost = known != outermost_.end() ? known->second
                                            : Location{static_cast<int>(caller[0]), static_cast<int>(caller[1])};
    }
    outermost_[position] = outermost;
    if (outermost.line != 0) location_ = outermost;  // line 0 marks code that the optimizer merged
  }

  void parse_label_or_instruction(Scope& scope) {
    Instruction instruction{.location = location_, .ptx_line = lexer_.peek().line};
    if (lexer_.accept('@')) {
      const bool negated = lexer_.accept('!');
      instruction.guard = {Operand::symbol, std::string(lexer_.expect(Token::word, "a predicate")), 0, negated};
    }
    instruction.opcode = lexer_.expect(Token::word, "an instruction");
    if (lexer_.accept(':')) {
      Label label{instruction.opcode};
      if (lexer_.accept_directive("branchtargets")) label.branch_targets = parse_operands(';', 0);
      if (lexer_.accept_directive("callprototype")) skip_past(';');
      scope.statements.emplace_back(std::move(label));
      return;
    }
    while (at(Token::directive)) instruction.modifiers.push_back(lexer_.next().text);
    instruction.operands = parse_operands(';', 0);
    if (const uint64_t used = std::exchange(used_bytes_, 0); used != 0 && instruction.opcode == "ld") {
      instruction.modifiers.emplace_back("used_bytes_mask");
      instruction.operands.insert(instruction.operands.begin(), {.value = used});
    }
    scope.statements.emplace_back(std::move(instruction));
  }

  std::vector<Operand> parse_operands(char closer, int depth) {
    std::vector<Operand> operands;
    if (lexer_.accept(closer)) return operands;
    do {
      operands.push_back(parse_operand(depth + 1));
      if (lexer_.accept('|')) {
        operands.back() = {.kind = Operand::pair, .items = {operands.back(), parse_operand(depth + 1)}};
      }
    } while (lexer_.accept(','));
    lexer_.expect(closer);
    return operands;
  }

  Operand parse_operand(int depth) {
    check_nesting(depth);
    if (lexer_.accept('[')) return {.kind = Operand::address, .items = parse_operands(']', depth)};
    if (lexer_.accept('{')) return {.kind = Operand::vector, .items = parse_operands('}', depth)};
    if (lexer_.accept('(')) return {.kind = Operand::list, .items = parse_operands(')', depth)};
    const bool negated = lexer_.accept('!');
    Operand operand = at(Token::word) ? parse_symbol() : parse_number();
    operand.negated = negated;
    while (lexer_.accept('+') || (at(Token::punctuation) && lexer_.peek().text == "-")) {
      operand.value += parse_number().value;
    }
    return operand;
  }

  Operand parse_symbol() {
    Operand operand{.kind = Operand::symbol, .name = std::string(lexer_.next().text)};
    if (operand.name == "WARP_SZ") return {.value = 32};
    if (operand.name == "generic" && lexer_.accept('(')) {
      operand.name = lexer_.expect(Token::word, "a variable's name");
      lexer_.expect(')');
    }
    if (at(Token::directive)) operand.name.append(".").append(lexer_.next().text);
    return operand;
  }

  Operand parse_number() {
    const bool negative = lexer_.accept('-');
    std::optional<Operand> number = at(Token::number) ? read_number(lexer_.peek().text) : std::nullopt;
    if (!number) lexer_.fail_expecting("a number");
    lexer_.next();
    if (negative && number->kind == Operand::integer) number->value = -number->value;
    if (negative && number->kind != Operand::integer) {
      number->value ^= uint64_t{1} << (number->kind == Operand::f32 ? 31 : 63);
    }
    return *number;
  }

  Lexer lexer_;
  Module module_;
  Location location_;
  uint64_t used_bytes_ = 0;  // for the next instruction
  std::map<Position, Location> outermost_;
};

}  // namespace

uint64_t Operand::literal(Type type) const {
  if (type.kind == Type::f32 && kind == f64) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(value)));
  }
  if (type.kind == Type::f64 && kind == f32) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(value))});
  }
  return value;
}

Module parse(std::string_view text) { return Parser(text).parse_module(); }

}  // namespace tilepp::sim::ptx

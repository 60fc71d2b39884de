#include "explain/ptx.h"

#include <algorithm>

#include "codegen/names.h"
#include "ir/fail.h"
#include "sim/fault.h"
#include "sim/ptx/parser.h"

namespace tilepp::explained {
namespace {

namespace ptx = sim::ptx;
using Kind = Instruction::Kind;

struct Family {
  /// An opcode, then the modifiers that the instruction must have, in any order.
  std::vector<std::string_view> words;
  Kind kind;
  std::string_view meaning;
};

/// The first match counts.
const std::vector<Family> families = {
    {{"ld", "global", "relaxed"}, Kind::atomic, "relaxed global load"},
    {{"ld", "global", "acquire"}, Kind::atomic, "acquiring global load"},
    {{"st", "global", "relaxed"}, Kind::atomic, "relaxed global store"},
    {{"st", "global", "release"}, Kind::atomic, "releasing global store"},
    {{"ld", "global"}, Kind::global, "global load"},
    {{"st", "global"}, Kind::global, "global store"},
    {{"ld", "shared"}, Kind::shared, "shared load"},
    {{"st", "shared"}, Kind::shared, "shared store"},
    {{"ld", "local"}, Kind::local, "load from local memory"},
    {{"st", "local"}, Kind::local, "store to local memory"},
    {{"ld", "param"}, Kind::plain, ""},
    {{"st", "param"}, Kind::plain, ""},
    {{"ld", "const"}, Kind::plain, ""},
    {{"ld"}, Kind::global, "load from a generic address"},
    {{"st"}, Kind::global, "store to a generic address"},
    {{"cp", "commit_group"}, Kind::synchronization, "closes a group of copies"},
    {{"cp", "wait_group"}, Kind::synchronization, "waits for all but that many groups of copies"},
    {{"cp", "wait_all"}, Kind::synchronization, "waits for all copies"},
    {{"cp", "mbarrier", "arrive"}, Kind::synchronization, "arrives on an mbarrier when the copies end"},
    {{"cp", "tensor", "multicast"}, Kind::global, "TMA load, multicast in the cluster"},
    {{"cp", "tensor", "bulk_group"}, Kind::global, "TMA store"},
    {{"cp", "tensor", "mbarrier"}, Kind::global, "TMA load"},
    {{"cp", "bulk"}, Kind::global, "bulk copy"},
    {{"cp"}, Kind::global, "asynchronous copy to shared memory"},
    {{"ldmatrix"}, Kind::shared, "shared load of 8 x 8 matrices"},
    {{"stmatrix"}, Kind::shared, "shared store of 8 x 8 matrices"},
    {{"mma"}, Kind::matrix, "tensor cores, by warp"},
    {{"wgmma", "mma_async"}, Kind::matrix, "tensor cores, by warpgroup"},
    {{"wgmma", "fence"}, Kind::synchronization, "orders registers before a wgmma"},
    {{"wgmma", "commit_group"}, Kind::synchronization, "closes a group of wgmmas"},
    {{"wgmma", "wait_group"}, Kind::synchronization, "waits for all but that many groups of wgmmas"},
    {{"tcgen05", "mma"}, Kind::matrix, "tensor cores, into tensor memory"},
    {{"tcgen05", "ld"}, Kind::shared, "load from tensor memory"},
    {{"tcgen05", "st"}, Kind::shared, "store to tensor memory"},
    {{"tcgen05", "cp"}, Kind::shared, "copy of scales to tensor memory"},
    {{"tcgen05", "commit"}, Kind::synchronization, "arrives on an mbarrier when the gemms end"},
    {{"tcgen05", "alloc"}, Kind::synchronization, "takes tensor memory"},
    {{"tcgen05", "dealloc"}, Kind::synchronization, "frees tensor memory"},
    {{"tcgen05"}, Kind::synchronization, "orders work on tensor memory"},
    {{"shfl"}, Kind::warp, "shuffle"},
    {{"vote"}, Kind::warp, "vote"},
    {{"match"}, Kind::warp, "match across a warp"},
    {{"redux"}, Kind::warp, "reduction across a warp"},
    {{"elect"}, Kind::warp, "picks one lane"},
    {{"atom"}, Kind::atomic, "atomic"},
    {{"red"}, Kind::atomic, "atomic without a result"},
    {{"bar", "warp"}, Kind::synchronization, "warp barrier"},
    {{"bar", "arrive"}, Kind::synchronization, "arrives at a barrier, and goes on"},
    {{"bar"}, Kind::synchronization, "barrier"},
    {{"barrier", "cluster"}, Kind::synchronization, "cluster barrier"},
    {{"barrier"}, Kind::synchronization, "barrier"},
    {{"mbarrier", "init"}, Kind::synchronization, "sets up an mbarrier"},
    {{"mbarrier", "expect_tx"}, Kind::synchronization, "tells an mbarrier how many bytes to await"},
    {{"mbarrier", "arrive"}, Kind::synchronization, "arrives on an mbarrier"},
    {{"mbarrier", "try_wait"}, Kind::synchronization, "waits on an mbarrier"},
    {{"mbarrier"}, Kind::synchronization, "mbarrier"},
    {{"fence", "proxy"}, Kind::synchronization, "orders ordinary and asynchronous accesses"},
    {{"fence"}, Kind::synchronization, "memory fence"},
    {{"membar"}, Kind::synchronization, "memory fence"},
    {{"setmaxnreg"}, Kind::synchronization, "changes the warp's registers to that many a thread"},
    {{"clusterlaunchcontrol"}, Kind::synchronization, "cluster launch control"},
    {{"div", "approx"}, Kind::costly, "approximate division"},
    {{"div"}, Kind::costly, "division"},
    {{"rem"}, Kind::costly, "remainder"},
    {{"rcp"}, Kind::costly, "reciprocal"},
    {{"sqrt"}, Kind::costly, "square root"},
    {{"rsqrt"}, Kind::costly, "special function unit"},
    {{"ex2"}, Kind::costly, "special function unit"},
    {{"lg2"}, Kind::costly, "special function unit"},
    {{"sin"}, Kind::costly, "special function unit"},
    {{"cos"}, Kind::costly, "special function unit"},
    {{"tanh"}, Kind::costly, "special function unit"},
    {{"call"}, Kind::costly, "function call"},
};

/// `shared` also matches `shared::cta`.
bool has_modifier(const ptx::Instruction& syntax, std::string_view word) {
  return std::ranges::any_of(syntax.modifiers,
                             [&](std::string_view modifier) { return modifier.substr(0, modifier.find(':')) == word; });
}

int bytes_moved(const ptx::Instruction& syntax) {
  if (syntax.opcode == "cp" && (has_modifier(syntax, "ca") || has_modifier(syntax, "cg")) && syntax.operands.size() > 2)
    return static_cast<int>(syntax.operands[2].value);
  if (syntax.opcode != "ld" && syntax.opcode != "st") return 0;
  int bytes = has_modifier(syntax, "v8") ? 8 : has_modifier(syntax, "v4") ? 4 : has_modifier(syntax, "v2") ? 2 : 1;
  for (const std::string_view modifier : syntax.modifiers)
    if (const auto type = sim::find_type(modifier)) bytes *= static_cast<int>(type->bytes());
  return bytes;
}

std::string spelling_of(const ptx::Instruction& syntax) {
  std::string spelling(syntax.opcode);
  // The parser adds that one, from a pragma.
  for (const std::string_view modifier : syntax.modifiers)
    if (modifier != "used_bytes_mask") spelling.append(".").append(modifier);
  if (!syntax.operands.empty() && (syntax.opcode == "setmaxnreg" || has_modifier(syntax, "wait_group")))
    spelling += fmt::format(" {}", syntax.operands.front().value);
  const auto callee = std::ranges::find(syntax.operands, ptx::Operand::symbol, &ptx::Operand::kind);
  if (syntax.opcode == "call" && callee != syntax.operands.end()) spelling += " " + callee->name;
  return spelling;
}

void count_instruction(const ptx::Instruction& syntax, std::vector<Instruction>& instructions) {
  std::string spelling = spelling_of(syntax);
  const int bytes = bytes_moved(syntax);
  for (Instruction& known : instructions) {
    if (known.spelling != spelling || known.bytes != bytes) continue;
    ++known.count;
    return;
  }
  const auto family = std::ranges::find_if(families, [&](const Family& candidate) {
    return candidate.words.front() == syntax.opcode &&
           std::all_of(candidate.words.begin() + 1, candidate.words.end(),
                       [&](std::string_view word) { return has_modifier(syntax, word); });
  });
  const bool is_known = family != families.end();
  instructions.push_back({std::move(spelling), is_known ? family->kind : Kind::plain,
                          std::string(is_known ? family->meaning : ""), bytes});
}

/// With single spaces, and none at either end.
std::string tidied(std::string_view text) {
  std::string tidy;
  for (const char c : text) {
    const bool is_space = c == ' ' || c == '\t';
    if (!is_space || (!tidy.empty() && tidy.back() != ' ')) tidy += is_space ? ' ' : c;
  }
  if (tidy.ends_with(' ')) tidy.pop_back();
  return tidy;
}

class PtxReader {
 public:
  PtxReader(const std::string& text, const ptx::Module& module, LineTable& lines)
      : text_(split_lines(text)), module_(module), lines_(lines) {}

  void read(const ptx::Scope& scope) {
    for (const auto& statement : scope.statements) {
      if (const auto* inner = std::get_if<ptx::Scope>(&statement)) read(*inner);
      if (const auto* instruction = std::get_if<ptx::Instruction>(&statement)) read(*instruction);
      // Labels inside inline PTX are in the text of its line.
      if (const auto* label = std::get_if<ptx::Label>(&statement); label && label->name.starts_with('$'))
        listing.push_back({std::string(label->name) + ":"});
    }
  }

  std::vector<CodeLine> listing;

 private:
  void read(const ptx::Instruction& syntax) {
    const auto file = module_.files.find(syntax.location.file);
    Line& line =
        lines_.at(file == module_.files.end() ? Location()
                                              : Location(codegen::original_path(file->second), syntax.location.line));
    count_instruction(syntax, line.instructions);
    if (syntax.ptx_line <= listed_) return;
    // A call takes several lines.
    std::string text;
    for (listed_ = syntax.ptx_line - 1; listed_ < std::ssize(text_) && text.find(';') == std::string::npos;)
      text.append(text_[listed_++]).append(" ");
    listing.push_back({"  " + tidied(text), line.where});
  }

  std::vector<std::string_view> text_;
  const ptx::Module& module_;
  LineTable& lines_;
  int listed_ = 0;  ///< Lines of `text_` that are done with.
};

}  // namespace

std::vector<CodeLine> read_ptx(const std::string& ptx, const std::string& symbol, LineTable& lines) {
  try {
    const ptx::Module module = ptx::parse(ptx);
    const auto kernel = std::ranges::find(module.functions, symbol, &ptx::Function::name);
    ensure(kernel != module.functions.end(), "the PTX holds the kernel");
    PtxReader reader(ptx, module, lines);
    reader.read(kernel->body);
    return std::move(reader.listing);
  } catch (const sim::FaultError& error) {
    // The assembler took it, so it is the user's own PTX, in a syntax that the parser lacks.
    lines.at({}).remarks.push_back(fmt::format("the instructions cannot be listed: {}", error.what()));
    return {};
  }
}

}  // namespace tilepp::explained

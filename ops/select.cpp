// T.select and T.unique, in one pass. A tile counts what it keeps, learns by look-back how much came before, and writes
// its own from shared memory, where they lie together.

#include <algorithm>
#include <bit>

#include "dsl/access.h"
#include "dsl/regions.h"
#include "ir/fail.h"
#include "ops/definition.h"
#include "ops/look_back.h"

namespace tilepp::ops {
namespace {

namespace interpreter = ir::interpreter;

constexpr const char* no_room =
    "has more to keep than the {} elements that its output holds; make that as long as the source";
constexpr const char* no_room_for_offsets =
    "has more than the {} offsets that its output holds; make that one longer than the source";

// The reference interpreter.

/// Writes the first `width` sources' elements at `kept`, and their count.
void write_kept(interpreter::Machine& machine, const ir::LibraryCall& call,
                const std::vector<interpreter::Elements>& sources, const std::vector<size_t>& kept, size_t width) {
  std::vector<std::vector<ir::Scalar>> values(width);
  for (size_t k = 0; k < width; ++k)
    for (const size_t i : kept) values[k].push_back(sources[k].read(i));
  const std::vector<interpreter::Elements> outputs = elements_of(machine, call.destinations, interpreter::Touch::write);
  if (kept.size() > outputs[0].size())
    fail(machine.where, "T.{} {}", call.operation->name, fmt::format(fmt::runtime(no_room), outputs[0].size()));
  for (size_t k = 0; k < width; ++k)
    for (size_t i = 0; i < kept.size(); ++i) outputs[k].write(i, values[k][i]);
  outputs.back().write(0, ir::Scalar::from_integer(std::ssize(kept)));
}

bool are_inside(const std::vector<interpreter::Elements>& sources, size_t i) {
  return std::ranges::all_of(sources, [&](const interpreter::Elements& source) { return source.has(i); });
}

void interpret_select(interpreter::Machine& machine, const ir::LibraryCall& call) {
  const std::vector<interpreter::Elements> sources = elements_of(machine, call.sources, interpreter::Touch::read);
  const ir::Combiner& keep = call.combiner;
  std::vector<size_t> kept;
  for (size_t i = 0; i < sources[0].size(); ++i) {
    if (!are_inside(sources, i)) continue;
    for (size_t k = 0; k < keep.left.size(); ++k) machine.set(keep.left[k], sources[k].read(i));
    machine.run(keep.body);
    if (convert(keep.results.empty() ? sources.back().read(i) : machine.evaluate(keep.results[0]), boolean).bits != 0)
      kept.push_back(i);
  }
  write_kept(machine, call, sources, kept, call.destinations.size() - 1);
}

void interpret_unique(interpreter::Machine& machine, const ir::LibraryCall& call) {
  const std::vector<interpreter::Elements> sources = elements_of(machine, call.sources, interpreter::Touch::read);
  std::vector<size_t> starts;
  for (size_t i = 0; i < sources[0].size(); ++i) {
    const auto differs = [&](const interpreter::Elements& source) {
      const ir::Scalar pair[] = {source.read(i - 1), source.read(i)};
      return evaluate(ir::Op::ne, boolean, pair)->bits != 0;
    };
    if (are_inside(sources, i) && (starts.empty() || std::ranges::any_of(sources, differs))) starts.push_back(i);
  }
  write_kept(machine, call, sources, starts, sources.size());
  starts.push_back(sources[0].size());
  const interpreter::Elements offsets(machine, call.destinations[sources.size()], interpreter::Touch::write);
  if (starts.size() > offsets.size())
    fail(machine.where, "T.unique {}", fmt::format(fmt::runtime(no_room_for_offsets), offsets.size()));
  for (size_t i = 0; i < starts.size(); ++i)
    offsets.write(i, ir::Scalar::from_integer(static_cast<int64_t>(starts[i])));
}

// The device.

/// One launch. A row of its fragments is one vector of neighbours, which a thread holds.
class Compaction {
 public:
  /// The first `width` destinations take the sources' elements. For T.unique, the next takes their positions.
  Compaction(const Call& call, size_t width)
      : T(call.T),
        call_(call),
        width_(width),
        is_unique_(call.destinations.size() == width + 2),
        length_(call.sources[0].shape(0)),
        rows_(rows_for(call.sources)),
        tiles_(T.let(T.max(T.ceildiv(length_, rows_ * vector), 1), "tiles")),
        look_back_(T, Monoid(T, {i64}), 1, tiles_, true) {}

  void launch() const {
    look_back_.clear();
    for ([[maybe_unused]] auto block : T.Kernel(tiles_, {.threads = threads})) {
      const Expr tile = look_back_.take_ticket(tiles_);
      const Expr start = tile * (rows_ * vector);
      Regions values;
      for (const Region& source : call_.sources)
        values.push_back(T.alloc_fragment({rows_, vector}, source.dtype(), "values"));
      for (auto [i, j] : T.Parallel(rows_, vector))
        store_at(values, {i, j}, elements_at(call_.sources, {start + i * vector + j}));
      const Region keeps = decide(values, start);

      const Region ranks = T.alloc_fragment({rows_}, i32, "ranks");
      const Region total = T.alloc_fragment({1}, i32, "total");
      const Region wide_total = T.alloc_fragment({1}, i64, "wide_total");
      for (auto i : T.Parallel(rows_)) ranks(i) = T.popcount(keeps(i));
      T.reduce_sum(ranks, total);
      T.copy(total, wide_total);
      const Regions published = look_back_.publish({wide_total}, {0, tile});
      T.cumsum(ranks, {.exclusive = true});
      const Regions kept = gather(values, keeps, ranks);
      const Region earlier = look_back_.wait_for_earlier(published, {0, tile}, threads)[0];
      // The clamps change nothing, but let the compiler index with 32 bits.
      const Expr before = T.let(T.clamp(earlier(0), 0, length_), "before");
      write(kept, start, before, T.let(T.clamp(published[0](0), 0, rows_ * vector), "count"), tile == tiles_ - 1);
    }
  }

 private:
  static constexpr int threads = 256;
  static constexpr int vector = 4;

  static int rows_for(const Regions& sources) {
    constexpr unsigned most_bytes = 32768;
    unsigned bytes = 0;
    for (const Region& source : sources) bytes += std::max(size_of(source.dtype()), 4);
    return static_cast<int>(std::clamp(std::bit_floor(most_bytes / bytes), 1024U, 4096U)) / vector;
  }

  Expr are_real(const Expr& position) const {
    Expr inside = true;
    for (const Region& source : call_.sources) inside = inside && is_inside(T, source, {position});
    return inside;
  }

  /// For each row of `values`, the element before it.
  Regions predecessors(const Regions& values, const Expr& start) const {
    Regions edges;
    for (const Region& source : call_.sources) edges.push_back(T.alloc_shared({rows_ + 1}, source.dtype(), "edges"));
    store_at(edges, {0}, elements_at(call_.sources, {start - 1}));
    for (auto i : T.Parallel(rows_)) store_at(edges, {i + 1}, elements_at(values, {i, vector - 1}));
    return edges;
  }

  /// For each row, a bit for each element to keep.
  Region decide(const Regions& values, const Expr& start) const {
    const Regions edges = is_unique_ ? predecessors(values, start) : Regions();
    const Region keeps = T.alloc_fragment({rows_}, u32, "keeps");
    for (auto i : T.Parallel(rows_)) {
      Expr bits = 0U;
      for (int j = 0; j < vector; ++j) {
        const Expr position = start + i * vector + j;
        const Values own = elements_at(values, {i, j});
        Var keeps_it = T.alloc_var(boolean, false, "keeps_it");
        T.If(are_real(position), [&] {
          keeps_it = is_unique_ ? !are_real(position - 1) ||
                                      differ(own, j == 0 ? elements_at(edges, {i}) : elements_at(values, {i, j - 1}))
                     : call_.node.combiner.results.empty() ? T.cast(own.back(), boolean)
                                                           : apply(T, call_.node.combiner, own)[0];
        });
        bits = bits | T.cast(keeps_it, u32) << j;
      }
      keeps(i) = bits;
    }
    return keeps;
  }

  static Expr differ(const Values& a, const Values& b) {
    Expr any = false;
    for (size_t i = 0; i < a.size(); ++i) any = any || a[i] != b[i];
    return any;
  }

  /// Shared tiles with the kept elements side by side, and for T.unique with their places in the tile.
  Regions gather(const Regions& values, const Region& keeps, const Region& ranks) const {
    Regions kept;
    for (size_t k = 0; k < width_ + (is_unique_ ? 1 : 0); ++k) {
      kept.push_back(T.alloc_shared({rows_ * vector}, k < width_ ? values[k].dtype() : u16, "kept"));
      // The data decide which banks are hit, so a swizzle would only cost instructions.
      T.annotate_layout(kept.back(), Swizzle{});
    }
    for (auto i : T.Parallel(rows_)) {
      Var rank = T.alloc_var(i32, ranks(i), "rank");
      for (int j = 0; j < vector; ++j) {
        T.If((keeps(i) >> j & 1) != 0, [&] {
          for (size_t k = 0; k < width_; ++k) kept[k](rank) = values[k](i, j);
          if (is_unique_) kept.back()(rank) = i * vector + j;
          ++rank;
        });
      }
    }
    return kept;
  }

  void write(const Regions& kept, const Expr& start, const Expr& before, const Expr& count, const Expr& is_last) const {
    const Regions& outputs = call_.destinations;
    const std::string name = fmt::format("T.{} ", call_.node.operation->name);
    require(T, before + count <= outputs[0].shape(0), name + no_room, {outputs[0].shape(0)});
    if (is_unique_)
      require(T, before + count < outputs[width_].shape(0), name + no_room_for_offsets, {outputs[width_].shape(0)});
    // Each warp starts at a multiple of 32 elements, so that it writes whole sectors.
    const Expr skew = before % warp_size;
    for (auto thread : T.Threads()) {
      for (auto slot : T.Serial(thread - skew, count, threads)) {
        T.If(slot >= 0, [&] {
          for (size_t k = 0; k < width_; ++k) outputs[k](before + slot) = kept[k](slot);
          if (is_unique_) outputs[width_](before + slot) = start + kept.back()(slot);
        });
      }
    }
    T.If(is_last, [&] {
      outputs.back()() = before + count;
      if (is_unique_) outputs[width_](before + count) = length_;
    });
  }

  Builder& T;
  const Call& call_;
  size_t width_;
  bool is_unique_;
  Expr length_;
  int rows_;
  Expr tiles_;
  LookBack look_back_;
};

constexpr Definition select_definition{
    {"select", interpret_select},
    [](const Call& call) { Compaction(call, call.destinations.size() - 1).launch(); },
    nullptr,
    true};
constexpr Definition unique_definition{{"unique", interpret_unique},
                                       [](const Call& call) { Compaction(call, call.sources.size()).launch(); },
                                       nullptr,
                                       true};

/// Refuses `integers` if they cannot hold the length of `source`.
void check_holds_length(CallRecorder& call, const ir::View& source, const ir::View& integers) {
  if (size_of(integers->dtype) == size_of(i64)) return;
  dsl::Message message;
  message << call.name << " counts " << source->shape[0] << " elements of " << dsl::describe(source)
          << ", too many for the " << name_of(integers->dtype) << " in " << dsl::describe(integers) << "; use i64";
  call.trace.check(source->shape[0] <= ir::Scalar::highest(integers->dtype).integer(), message, call.where);
}

}  // namespace
}  // namespace tilepp::ops

namespace tilepp::library {

void select(Builder& T, const std::vector<LibraryOperand>& operands, const NoOptions& /*options*/,
            const Location& where) {
  ops::CallRecorder call(T, ops::select_definition, operands, where);
  const std::vector<ir::View> x = call.sources(0);
  call.expect_vector(x[0]);
  if (operands[1].is_function()) {
    call.predicate(1);
  } else {
    const std::vector<ir::View> flags = call.sources(1);
    if (flags.size() > 1) fail(where, "T.select takes one tensor of flags, not a zip; or give it a predicate");
    dsl::check_same_shape(call.trace, call.name, x[0], flags[0], where);
  }
  call.expect_vector(call.destinations(2, x.size())[0]);
  ops::check_holds_length(call, x[0], call.count_destination(3));
  call.finish();
}

void unique(Builder& T, const std::vector<LibraryOperand>& operands, const NoOptions& /*options*/,
            const Location& where) {
  ops::CallRecorder call(T, ops::unique_definition, operands, where);
  const std::vector<ir::View> x = call.sources(0);
  call.expect_vector(x[0]);
  call.expect_vector(call.destinations(1, x.size())[0]);
  const ir::View offsets = call.integer_destination(2, "offsets");
  call.expect_vector(offsets);
  ops::check_holds_length(call, x[0], offsets);
  ops::check_holds_length(call, x[0], call.count_destination(3));
  call.finish();
}

}  // namespace tilepp::library

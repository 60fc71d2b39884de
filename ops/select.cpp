// T.select and T.unique, in one pass. A tile counts what it keeps, learns by look-back how much came before, and writes
// its own from shared memory, where they lie together.

#include <algorithm>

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

bool are_real(const std::vector<interpreter::Elements>& sources, size_t i) {
  return std::ranges::all_of(sources, [&](const interpreter::Elements& source) { return source.has(i); });
}

void interpret_select(interpreter::Machine& machine, const ir::LibraryCall& call) {
  const std::vector<interpreter::Elements> sources = elements_of(machine, call.sources, interpreter::Touch::read);
  const ir::Combiner& keep = call.combiner;
  std::vector<size_t> kept;
  for (size_t i = 0; i < sources[0].size(); ++i) {
    if (!are_real(sources, i)) continue;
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
    if (are_real(sources, i) && (starts.empty() || std::ranges::any_of(sources, differs))) starts.push_back(i);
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

/// One launch. Each warp takes a run of the tile, 32 elements at a time, and ranks those that it keeps by votes.
class Compaction {
 public:
  /// The first `width` destinations take the sources' elements. For T.unique, the next takes their positions.
  Compaction(const Call& call, size_t width)
      : T(call.T),
        call_(call),
        width_(width),
        is_unique_(call.destinations.size() == width + 2),
        length_(call.sources[0].shape(0)),
        items_(items_for(call.sources)),
        tiles_(T.let(T.max(T.ceildiv(length_, threads * items_), 1), "tiles")),
        look_back_(T, Monoid(T, {i64}), 1, tiles_, true) {}

  void launch() const {
    const int size = threads * items_;
    look_back_.clear();
    for ([[maybe_unused]] auto block : T.Kernel(tiles_, {.threads = threads})) {
      const LookBack::Place place{0, look_back_.take_ticket(tiles_)};
      const Expr start = place.tile * size;
      const Regions published = look_back_.allocate_totals(1);
      const Region warp_counts = T.alloc_shared({threads / warp_size}, i32, "warp_counts");
      // For T.unique, the last has the elements' places in the tile.
      Regions kept;
      for (size_t k = 0; k < width_ + (is_unique_ ? 1 : 0); ++k) {
        kept.push_back(T.alloc_shared({size}, k < width_ ? call_.sources[k].dtype() : u16, "kept"));
        T.annotate_layout(kept.back(), Swizzle{});
      }
      for (auto thread : T.Threads()) {
        Regions values;
        for (const Region& source : call_.sources) values.push_back(T.alloc_local({items_}, source.dtype(), "values"));
        const Region votes = T.alloc_local({items_}, u32, "votes");
        // The real elements are one run.
        T.If(are_inside(T, call_.sources, {start}) && are_inside(T, call_.sources, {start + size - 1}), [&] {
           vote(thread, start, true, values, votes);
         }).Else([&] { vote(thread, start, false, values, votes); });
        const auto [before, total] = count(thread, votes, warp_counts);
        T.If(thread == 0, [&, all = total] { look_back_.publish(published, place, 0, {T.cast(all, i64)}); });
        gather(thread, before, values, votes, kept);
      }
      const Region earlier = look_back_.wait_for_earlier(published, place, threads)[0];
      // The clamps change nothing, but let the compiler index with 32 bits.
      const Expr before = T.let(T.clamp(earlier(0), 0, length_), "before");
      write(kept, start, before, T.let(T.clamp(published[0](0), 0, size), "count"), place.tile == tiles_ - 1);
    }
  }

 private:
  static constexpr int threads = 256;

  static int items_for(const Regions& sources) {
    int words = 0;
    for (const Region& source : sources) words += std::max(size_of(source.dtype()) / 4, 1);
    return std::clamp(40 / (words + 1), 4, 20);
  }

  Expr slot_of(const Expr& thread, const Expr& item) const {
    return (thread / warp_size * items_ + item) * warp_size + thread % warp_size;
  }

  /// Loads the thread's elements, and notes for each the lanes that keep theirs.
  void vote(const Expr& thread, const Expr& start, bool is_whole, const Regions& values, const Region& votes) const {
    const Expr lane = thread % warp_size;
    for (auto i : T.Unroll(items_)) store_at(values, {i}, elements_at(call_.sources, {start + slot_of(thread, i)}));
    const Expr before_run = start + slot_of(thread, 0) - lane - 1;
    Values earlier;
    for (size_t k = 0; is_unique_ && k < width_; ++k) earlier.push_back(T.let(call_.sources[k](before_run), "earlier"));
    for (auto i : T.Unroll(items_)) {
      const Expr position = start + slot_of(thread, i);
      const Values own = elements_at(values, {i});
      Expr differs = is_whole ? i == 0 && lane == 0 && !are_inside(T, call_.sources, {before_run})
                              : !are_inside(T, call_.sources, {position - 1});
      for (size_t k = 0; is_unique_ && k < width_; ++k) {
        const Expr last = T.if_then_else(i == 0, earlier[k], values[k](T.max(i - 1, 0)));
        const Expr previous = T.shuffle(T.cast(T.if_then_else(lane == warp_size - 1, last, own[k]), own[k].dtype()),
                                        (lane + warp_size - 1) % warp_size);
        differs = differs || previous != own[k];
      }
      Var keeps = T.alloc_var(boolean, false, "keeps");
      choose(T, {{is_whole || are_inside(T, call_.sources, {position}), [&] {
                    const ir::Combiner& predicate = call_.node.combiner;
                    keeps = is_unique_                  ? differs
                            : predicate.results.empty() ? T.cast(own.back(), boolean)
                                                        : apply(T, predicate, own)[0];
                  }}});
      votes(i) = T.ballot(keeps);
    }
  }

  /// How many the earlier warps keep, and all of them.
  std::pair<Expr, Expr> count(const Expr& thread, const Region& votes, const Region& warp_counts) const {
    Var own = T.alloc_var(i32, 0, "own");
    for (auto i : T.Unroll(items_)) own += T.popcount(votes(i));
    T.If(thread % warp_size == 0, [&] { warp_counts(thread / warp_size) = own; });
    T.sync_threads();
    Var before = T.alloc_var(i32, 0, "before");
    Var total = T.alloc_var(i32, 0, "total");
    for (auto warp : T.Unroll(threads / warp_size)) {
      before = T.if_then_else(warp == thread / warp_size, total, before);
      total += warp_counts(warp);
    }
    return {T.let(before, "before"), T.let(total, "total")};
  }

  void gather(const Expr& thread, const Expr& before, const Regions& values, const Region& votes,
              const Regions& kept) const {
    const Expr own_lane = T.let(1U << thread % warp_size, "own_lane");
    Var first = T.alloc_var(i32, before, "first");
    for (auto i : T.Unroll(items_)) {
      const Expr rank = T.let(first + T.cast(T.popcount(votes(i) & (own_lane - 1)), i32), "rank");
      T.If((votes(i) & own_lane) != 0, [&] {
        for (size_t k = 0; k < width_; ++k) kept[k](rank) = values[k](i);
        if (is_unique_) kept.back()(rank) = slot_of(thread, i);
      });
      first += T.popcount(votes(i));
    }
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
      for (auto slot : T.Serial((thread + threads - skew) % threads, count, threads)) {
        for (size_t k = 0; k < width_; ++k) outputs[k](before + slot) = kept[k](slot);
        if (is_unique_) outputs[width_](before + slot) = start + kept.back()(slot);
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
  int items_;  ///< In each thread.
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

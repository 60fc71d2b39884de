#include "ops/entries.h"

#include <algorithm>

#include "ir/fail.h"
#include "ops/overhang.h"

namespace tilepp::ops {

Expr Entries::key_if(const Expr& exists, const Expr& line, const Expr& position) const {
  return Builder::if_then_else(exists, key(line, position), code.last());
}

Expr Entries::tag_if(const Expr& exists, const Expr& line, const Expr& position) const {
  return Builder::if_then_else(exists, tag(line, position), Builder::cast(0, tag_dtype.value()));
}

SortJob sort_job_for(Builder& T, SortOperands operands, const Region& original) {
  Regions originals = {original};
  const int axis = merge_around(T, {&originals, &operands.sources, &operands.destinations}, operands.axis);
  for (Regions* regions : {&operands.sources, &operands.destinations})
    for (Region& region : *regions) region = unguarded(T, region);
  const Regions sources = operands.sources;
  const Regions destinations = operands.destinations;
  const Lines lines(sources[0], axis);
  const KeyCode code(sources[0].dtype(), operands.descending);
  const Overhang overhang = operands.has_segments ? Overhang(T, lines) : Overhang(T, originals[0], lines);
  const auto source_at = [=](size_t k, const Expr& line, const Expr& rank) {
    return sources[k].at(lines.indices(line, overhang.position_of(line, rank)));
  };
  const auto is_real = [=](const Expr& line, const Expr& rank) {
    return overhang.is_real(line, overhang.position_of(line, rank));
  };

  SortJob job{{product(lines.others), lines.length, code}, {}, destinations[0].shape(axis)};
  require(T, lines.length <= int64_t{UINT32_MAX}, "T.sort and T.topk take lines of fewer than 2^32 elements");
  job.input.key = [=](const Expr& line, const Expr& rank) {
    const Expr position = overhang.position_of(line, rank);
    const Expr key = code.key_of(sources[0].at(lines.indices(line, position)));
    return overhang.is_possible() ? Builder::if_then_else(overhang.is_real(line, position), key, code.last()) : key;
  };
  job.output.key = [=](const Expr& line, const Expr& position, const Expr& key) {
    const Expr value = code.value_of(key);
    // The real elements come first, before the sort and after it.
    destinations[0].at(lines.indices(line, position)) =
        overhang.is_possible() ? Builder::if_then_else(is_real(line, position), value, Builder::cast(0, value.dtype()))
                               : value;
  };
  if (destinations.size() == 2 && sources.size() == 2) {
    job.input.tag_dtype = size_of(sources[1].dtype()) == 8 ? u64 : u32;
    job.input.tag = [=](const Expr& line, const Expr& rank) { return bits_of(source_at(1, line, rank)); };
    job.output.tag = [=](const Expr& line, const Expr& position, const Expr& tag) {
      destinations[1].at(lines.indices(line, position)) = from_bits(tag, sources[1].dtype());
    };
  } else if (destinations.size() > 1) {
    job.input.tag_dtype = u32;
    job.input.tag = [](const Expr&, const Expr& rank) { return Builder::cast(rank, u32); };
    job.output.tag = [=](const Expr& line, const Expr& position, const Expr& rank) {
      for (size_t k = 1; k < destinations.size(); ++k)
        destinations[k].at(lines.indices(line, position)) =
            k < sources.size() ? Expr(source_at(k, line, rank)) : overhang.position_of(line, rank);
    };
  }
  return job;
}

void interpret_sorted(ir::interpreter::Machine& machine, const ir::LibraryCall& call, int axis, bool descending) {
  using namespace ir::interpreter;
  const std::vector<Elements> sources = elements_of(machine, call.sources, Touch::read);
  const std::vector<Elements> outputs = elements_of(machine, call.destinations, Touch::write);
  const Elements& keys = sources[0];
  const ir::interpreter::Lines lines(keys.shape(), axis);
  const ir::interpreter::Lines kept(outputs[0].shape(), axis);
  Results results(outputs, outputs[0].shape());
  const std::vector<size_t> bounds = bounds_of_segments(machine, call.offsets, lines.length);
  for (size_t segment = 0; !call.offsets.empty() && segment + 1 < bounds.size(); ++segment)
    if (bounds[segment] < bounds[segment + 1] && !(keys.has(bounds[segment]) && keys.has(bounds[segment + 1] - 1)))
      fail(machine.where, segment_outside_message, segment);
  for (size_t line = 0; line < lines.count; ++line) {
    std::vector<std::pair<ir::Scalar, size_t>> entries(lines.length);
    for (size_t i = bounds.front(); i < bounds.back(); ++i) entries[i] = {keys.read(lines.at(line, i)), i};
    const auto precedes = [&](const auto& a, const auto& b) {
      const bool is_real = keys.has(lines.at(line, a.second));
      if (is_real != keys.has(lines.at(line, b.second))) return is_real;
      if (is_below(a.first, b.first)) return !descending;
      return is_below(b.first, a.first) ? descending : a.second < b.second;
    };
    for (size_t segment = 0; segment + 1 < bounds.size(); ++segment)
      std::ranges::sort(std::span(entries).subspan(bounds[segment], bounds[segment + 1] - bounds[segment]), precedes);
    for (size_t i = bounds.front(); i < std::min(bounds.back(), kept.length); ++i) {
      std::vector<ir::Scalar> tuple = {entries[i].first};
      for (size_t k = 1; k < sources.size(); ++k) tuple.push_back(sources[k].read(lines.at(line, entries[i].second)));
      if (outputs.size() > sources.size())
        tuple.push_back(ir::Scalar::from_integer(static_cast<int64_t>(entries[i].second)));
      results.set(kept.at(line, i), tuple);
    }
  }
  results.write();
}

EntryBuffer::EntryBuffer(Builder& T, const Entries& like, int sets, const Expr& capacity) : like_(like) {
  const Extents shape = {sets, like.lines, T.let(padded(capacity), "capacity")};
  keys_ = unguarded(T, T.alloc_global(shape, integer_type(like.code.bits() / 8, false), "sort_keys"));
  if (like.tag_dtype) tags_ = unguarded(T, T.alloc_global(shape, *like.tag_dtype, "sort_tags"));
}

Entries EntryBuffer::entries(const Expr& set, const Expr& length) const {
  const auto reader = [&](const Region& region) {
    return [=](const Expr& line, const Expr& position) { return bits_of(region(set, line, position)); };
  };
  return {like_.lines, length, like_.code, like_.tag_dtype, reader(keys_), reader(tags_)};
}

EntryWriter EntryBuffer::writer(const Expr& set) const {
  const auto writer = [&](const Region& region) {
    return [=](const Expr& line, const Expr& position, const Expr& value) { region(set, line, position) = value; };
  };
  return {writer(keys_), writer(tags_)};
}

}  // namespace tilepp::ops

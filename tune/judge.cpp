#include "tune/judge.h"

#include <algorithm>
#include <utility>

#include "ir/fail.h"
#include "runtime/shapes.h"

namespace tilepp::tuning {

Judge::Judge(const Workspace& workspace, const std::vector<ParameterInfo>& parameters, const TuneOptions& options,
             const Location& where)
    : workspace_(workspace), options_(options), where_(where), is_voting_(needs_vote(options)) {
  using enum ParameterInfo::Role;
  std::vector<DType> inputs;
  for (const ParameterInfo& parameter : parameters)
    if (parameter.role == input || parameter.role == inout) inputs.push_back(parameter.dtype);
  for (const ParameterInfo& parameter : parameters) {
    const auto expected = options.expected.find(parameter.name);
    if (parameter.role != output && parameter.role != inout) continue;
    if (expected == options.expected.end() && !is_voting_) continue;
    subjects_.push_back(
        {parameter.name, parameter.role == output, {options.tolerance, usual_share(parameter.dtype, inputs)}});
    if (!is_voting_) add_answer(parameter.name, expected->second);
  }
  for (const auto& [name, tensor] : options.expected)
    if (std::ranges::count(subjects_, name, &Subject::name) == 0)
      fail(where, "`expected` names '{}', but the program has no output or in-out tensor of that name", name);
}

void Judge::add_answer(const std::string& name, const Tensor& answer) {
  const Shape& shape = workspace_.tensors().at(name).shape();
  if (answer.shape() != shape)
    fail(where_, "`expected` has shape {} for '{}', but the argument has shape {}", runtime::to_string(answer.shape()),
         name, runtime::to_string(shape));
  answer_.push_back(Values::of_constant(answer, options_.jobs));
}

std::string Judge::examine(size_t candidate, const Run& run) {
  if (!run(Workspace::Fill::ones)) return {};
  if (options_.check)
    if (std::string complaint = options_.check(workspace_.tensors()); !complaint.empty()) return complaint;
  read_results();
  if (std::string gap = find_gap(run); !gap.empty()) return gap;
  if (!is_voting_) return difference(latest_, answer_, answer_source_);
  vote(candidate);
  return {};
}

void Judge::read_results() {
  for (Values& values : latest_) values.refresh();
  while (latest_.size() < subjects_.size())
    latest_.emplace_back(workspace_.tensors().at(subjects_[latest_.size()].name), options_.jobs);
}

std::string Judge::find_gap(const Run& run) const {
  for (size_t i = 0; i < subjects_.size(); ++i) {
    if (!subjects_[i].must_be_written || !find_unwritten(latest_[i], nullptr, options_.jobs)) continue;
    // All ones may be a result, such as -1. It is then there again after a start from zeros.
    if (!run(Workspace::Fill::zeros)) return "its second run failed";
    const Values again(workspace_.tensors().at(subjects_[i].name), options_.jobs);
    if (const auto at = find_unwritten(latest_[i], &again, options_.jobs))
      return fmt::format("element {} of '{}' was not written{}", again.indices_of(*at), subjects_[i].name,
                         is_voting_ ? "; if it need not be, give tune a `check`" : "");
  }
  return {};
}

std::string Judge::difference(const Results& results, const Results& answer, std::string_view source) const {
  for (size_t i = 0; i < subjects_.size(); ++i)
    if (const auto at = find_difference(results[i], answer[i], subjects_[i].closeness, options_.jobs))
      return fmt::format("element {} of '{}' is {}, but {} {}", results[i].indices_of(*at), subjects_[i].name,
                         ir::to_string(results[i][*at]), source, ir::to_string(answer[i][*at]));
  return {};
}

void Judge::vote(size_t candidate) {
  for (Party& party : parties_)
    if (difference(latest_, party.results, {}).empty()) return party.members.push_back(candidate);
  parties_.push_back({std::exchange(latest_, {}), {candidate}});
}

std::map<size_t, std::string> Judge::close_vote(const std::vector<std::string>& labels) {
  is_voting_ = false;
  std::vector<Party> parties = std::move(parties_);
  if (parties.empty()) return {};
  size_t voters = 0;
  for (const Party& party : parties) voters += party.members.size();
  Party& largest = *std::ranges::max_element(parties, {}, [](const Party& party) { return party.members.size(); });
  if (2 * largest.members.size() <= voters)
    fail(where_,
         "no result is shared by most of the {} candidates that ran: with {}, {}. Tell tune what is right with "
         "`expected` or `check`, or widen its `tolerance`",
         voters, labels[parties[1].members[0]],
         difference(parties[1].results, parties[0].results, "with " + labels[parties[0].members[0]] + " it is"));
  answer_source_ = fmt::format("{} of {} candidates make it", largest.members.size(), voters);
  std::map<size_t, std::string> outvoted;
  for (const Party& party : parties)
    if (const std::string wrong = difference(party.results, largest.results, answer_source_); !wrong.empty())
      for (const size_t member : party.members) outvoted[member] = wrong;
  answer_ = std::move(largest.results);
  return outvoted;
}

}  // namespace tilepp::tuning

#pragma once

#include "tune/compare.h"
#include "tune/workspace.h"

namespace tilepp::tuning {

/// Decides which candidates' results are right: by the user's answer or check, or else by a vote.
class Judge {
 public:
  /// Calls a candidate on the workspace, reset with that fill, and waits for it. False if the call failed.
  using Run = std::function<bool(Workspace::Fill)>;

  /// The arguments outlive the judge. Throws if `options.expected` does not suit the program.
  Judge(const Workspace& workspace, const std::vector<ParameterInfo>& parameters, const TuneOptions& options,
        const Location& where);

  static bool needs_vote(const TuneOptions& options) { return options.expected.empty() && !options.check; }

  /// Says what is wrong with the candidate's results, or "". While the vote is open, they count as its ballot.
  std::string examine(size_t candidate, const Run& run);
  /// Makes the majority's results the answer, and gives what is wrong with each of the other candidates. Throws if
  /// there is no majority; `labels` is for that message.
  std::map<size_t, std::string> close_vote(const std::vector<std::string>& labels);

 private:
  /// An output or an in-out tensor.
  struct Subject {
    std::string name;
    bool must_be_written;
    Closeness closeness;
  };
  using Results = std::vector<Values>;  ///< One for each subject.
  /// Candidates that agree with the first of them.
  struct Party {
    Results results;
    std::vector<size_t> members;
  };

  void add_answer(const std::string& name, const Tensor& answer);
  void read_results();
  std::string find_gap(const Run& run) const;
  /// `source` goes before the answer's value in the message.
  std::string difference(const Results& results, const Results& answer, std::string_view source) const;
  void vote(size_t candidate);

  const Workspace& workspace_;
  const TuneOptions& options_;
  Location where_;
  std::vector<Subject> subjects_;
  Results latest_;
  Results answer_;
  std::string answer_source_ = "should be";
  bool is_voting_;
  std::vector<Party> parties_;
};

}  // namespace tilepp::tuning

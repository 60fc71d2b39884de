#pragma once

// Random scalar expressions over every dtype, whose values may be huge, infinite or NaN. Each has one right answer: no
// signed integer overflows, and no rounded product feeds a sum, which a GPU would fuse. They trace no statement.

#include "tests/random/scene.h"

namespace tilepp::fuzz {

DType any_dtype(Dice& dice);

class Formula {
 public:
  /// Besides the scene's scalars, it uses `data`, from -3 to 3, and `indices`, from 0 to 2^16.
  explicit Formula(Scene& scene, std::vector<Expr> data = {}, std::vector<Expr> indices = {})
      : scene_(scene), dice_(scene.dice), data_(std::move(data)), indices_(std::move(indices)) {}

  /// Of any dtype.
  Expr value();
  Expr truth(int depth = 2);
  /// An i64 that is small enough to add to.
  Expr index();

 private:
  struct Whole {
    Expr value;
    double bound;  ///< Of its magnitude.
  };
  struct Real {
    Expr value;
    bool may_be_nan;  ///< Whose bits are anyone's guess.
  };

  Expr datum();
  Whole whole_leaf();
  Whole whole(int depth);
  Whole unary(const Whole& a);
  Whole quotient(const Whole& a, const Whole& b);
  Whole binary(const Whole& a, const Whole& b, int depth);
  static Whole bounded(const Expr& value, double bound);
  /// `apply(a)`, in unsigned integers if `bound` would overflow.
  static Whole without_overflow(const Whole& a, double bound, Callback<Expr(const Expr&)> apply);

  Real real_leaf(DType type, int depth);
  Real elementary(DType type);
  Real real(DType type, int depth);
  DType float_type() { return dice_.among({f32, f32, f32, f64, f16, f16, bf16, f8e4m3, f8e5m2}); }

  Scene& scene_;
  Dice& dice_;
  std::vector<Expr> data_;
  std::vector<Expr> indices_;
};

}  // namespace tilepp::fuzz

// Each macro selects a mistake that must not compile. With none, this is a valid program.

#include <tilepp/dsl.h>

#include <algorithm>
#include <cmath>

using namespace tilepp;

void mistakes(Builder& T, const Region& a, const Expr& i, Var& done, bool plain) {
  T.If(!done && (i < 3 || plain) && (plain && a(i) > 0) && (i || done) && !i, [&] { a(0) = std::exp(1.0); });
#if defined(IF_EXPR)
  if (i < 3) a(0) = 1;
#elif defined(WHILE_VAR)
  while (done) a(0) = 1;
#elif defined(CHOICE)
  a(0) = a(1) ? 1 : 2;
#elif defined(EXP)
  a(0) = std::exp(a(1));
#elif defined(POW)
  a(0) = std::pow(2.0, i);
#elif defined(FABS)
  a(0) = std::fabs(done);
#elif defined(MAX)
  a(0) = std::max(a(1), a(2));
#elif defined(MIN)
  a(0) = std::min(i, 0);
#elif defined(SWAP)
  std::swap(a(0), a(1));
#endif
}

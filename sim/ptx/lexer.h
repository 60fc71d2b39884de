// Splits PTX into tokens. A dot always starts a token, so `ld.global.f32` is a word and two directives.
#pragma once

#include <string>
#include <string_view>

namespace tilepp::sim::ptx {

struct Token {
  enum Kind { end, word, directive, number, string, punctuation };
  Kind kind = end;
  std::string_view text;  // without a directive's dot or a string's quotes
  int line = 1;
};

class Lexer {
 public:
  explicit Lexer(std::string_view source);

  const Token& peek() const { return token_; }
  Token next();
  bool accept(char punctuation);
  bool accept_directive(std::string_view name);
  void expect(char punctuation);
  std::string_view expect(Token::Kind kind, std::string_view description);
  [[noreturn]] void fail_expecting(std::string_view description) const;

 private:
  char at(size_t position) const { return position < source_.size() ? source_[position] : '\0'; }
  void skip_space();
  size_t end_of_name(size_t position) const;
  size_t end_of_number(size_t position) const;
  size_t end_of_string(size_t position) const;

  std::string_view source_;
  size_t position_ = 0;
  int line_ = 1;
  Token token_;
};

// The bytes that a string token stands for.
std::string unescape(std::string_view text);

}  // namespace tilepp::sim::ptx

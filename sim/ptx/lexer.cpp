#include "sim/ptx/lexer.h"

#include <algorithm>

#include "sim/fault.h"

namespace tilepp::sim::ptx {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_octal(char c) { return c >= '0' && c <= '7'; }
bool is_name(char c) { return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

}  // namespace

Lexer::Lexer(std::string_view source) : source_(source) { next(); }

void Lexer::skip_space() {
  while (position_ < source_.size()) {
    const std::string_view rest = source_.substr(position_);
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = std::min(rest.find('\n'), rest.size());
    } else if (rest.starts_with("/*")) {
      length = std::min(rest.find("*/", 2), rest.size() - 2) + 2;
    } else if (static_cast<unsigned char>(rest[0]) > ' ') {
      return;
    }
    line_ += std::count(rest.begin(), rest.begin() + length, '\n');
    position_ += length;
  }
}

size_t Lexer::end_of_name(size_t position) const {
  while (true) {
    if (at(position) == ':' && at(position + 1) == ':') position += 2;
    if (!is_name(at(position))) return position;
    ++position;
  }
}

size_t Lexer::end_of_number(size_t position) const {
  bool has_point = false;
  for (;; ++position) {
    const char c = at(position);
    has_point |= c == '.';
    const bool exponent_sign = has_point && (c == '-' || c == '+') && (at(position - 1) | ' ') == 'e';
    if (!is_name(c) && c != '.' && !exponent_sign) return position;
  }
}

size_t Lexer::end_of_string(size_t position) const {
  while (at(position) != '"') {
    if (position >= source_.size()) fail(FaultKind::invalid_ptx, "PTX line {}: a string does not end", line_);
    position += at(position) == '\\' ? 2 : 1;
  }
  return position;
}

Token Lexer::next() {
  const Token result = token_;
  skip_space();
  const auto read = [&](Token::Kind kind, size_t begin, size_t end) {
    token_ = {kind, source_.substr(begin, end - begin), line_};
    position_ = end + (kind == Token::string ? 1 : 0);
  };
  const char c = at(position_);
  if (position_ == source_.size()) {
    read(Token::end, position_, position_);
  } else if (is_digit(c)) {
    read(Token::number, position_, end_of_number(position_));
  } else if (is_name(c) || c == '%') {
    read(Token::word, position_, end_of_name(position_ + 1));
  } else if (c == '.') {
    read(Token::directive, position_ + 1, end_of_name(position_ + 1));
  } else if (c == '"') {
    read(Token::string, position_ + 1, end_of_string(position_ + 1));
  } else {
    read(Token::punctuation, position_, position_ + 1);
  }
  return result;
}

bool Lexer::accept(char punctuation) {
  if (token_.kind != Token::punctuation || token_.text[0] != punctuation) return false;
  next();
  return true;
}

bool Lexer::accept_directive(std::string_view name) {
  if (token_.kind != Token::directive || token_.text != name) return false;
  next();
  return true;
}

void Lexer::expect(char punctuation) {
  if (!accept(punctuation)) fail_expecting(fmt::format("'{}'", punctuation));
}

std::string_view Lexer::expect(Token::Kind kind, std::string_view description) {
  if (token_.kind != kind) fail_expecting(description);
  return next().text;
}

void Lexer::fail_expecting(std::string_view description) const {
  const std::string found = token_.kind == Token::end
                                ? "the end of the text"
                                : fmt::format("'{}{}'", token_.kind == Token::directive ? "." : "", token_.text);
  fail(FaultKind::invalid_ptx, "PTX line {}: expected {}, found {}", token_.line, description, found);
}

std::string unescape(std::string_view text) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kControls = "\b\f\n\r\t";
  std::string result;
  for (size_t i = 0; i < text.size();) {
    if (text[i] != '\\' || i + 1 == text.size()) {
      result += text[i++];
    } else if (is_octal(text[++i])) {
      int code = 0;
      for (const size_t end = std::min(i + 3, text.size()); i < end && is_octal(text[i]); ++i) {
        code = code * 8 + (text[i] - '0');
      }
      result += static_cast<char>(code);
    } else {
      const size_t letter = kLetters.find(text[i]);
      result += letter == std::string_view::npos ? text[i] : kControls[letter];
      ++i;
    }
  }
  return result;
}

}  // namespace tilepp::sim::ptx

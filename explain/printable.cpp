#include "explain/printable.h"

#include <fmt/core.h>

#include <bit>

namespace tilepp::explained {
namespace {

constexpr int tab_columns = 4;
constexpr int most_columns = 2000;

struct Character {
  char32_t code = 0;
  size_t bytes = 0;  ///< 0 if the text does not start with valid UTF-8.
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const size_t bytes = std::countl_one(lead);
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  char32_t code = lead & (0x7F >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return {};
    code = code << 6 | (next & 0x3F);
  }
  constexpr char32_t least[] = {0x80, 0x800, 0x10000};
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < least[bytes - 2] || code > 0x10FFFF || is_surrogate ? Character() : Character{code, bytes};
}

/// Controls, line separators, and the marks that change the direction of text.
bool steers(char32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string printable(std::string_view text) {
  std::string safe;
  for (size_t column = 0; !text.empty();) {
    if (column >= most_columns) return safe + " ...";
    const auto [code, bytes] = first_character(text);
    std::string stand_in;
    if (code == '\t') {
      stand_in.assign(tab_columns - column % tab_columns, ' ');
    } else if (bytes == 0 || steers(code)) {
      stand_in = bytes > 1 ? fmt::format("\\u{:04x}", uint32_t{code})
                           : fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    }
    safe += stand_in.empty() ? text.substr(0, bytes) : stand_in;
    column += std::max<size_t>(stand_in.size(), 1);
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return safe;
}

std::string html_text(std::string_view text) {
  std::string escaped;
  for (const char c : printable(text))
    escaped += c == '&' ? "&amp;" : c == '<' ? "&lt;" : c == '>' ? "&gt;" : c == '"' ? "&quot;" : std::string(1, c);
  return escaped;
}

}  // namespace tilepp::explained

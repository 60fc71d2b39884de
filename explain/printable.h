#pragma once

// Users' text, made safe to show.

#include <string>
#include <string_view>

namespace tilepp::explained {

/// Valid UTF-8 on one line, which cannot steer a terminal or reorder what is around it. Tabs become spaces; other
/// controls, and bytes that are not UTF-8, become escapes such as `\x1b`. A very long text is cut short.
std::string printable(std::string_view text);
/// The same, for an HTML element's content or a quoted attribute.
std::string html_text(std::string_view text);

}  // namespace tilepp::explained

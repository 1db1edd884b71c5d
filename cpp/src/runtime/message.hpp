// The text of error messages.
#pragma once

#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>

namespace fastsoftimpute::detail {

template <class... Parts>
std::string message(const Parts&... parts) {
    std::ostringstream text;
    text.imbue(std::locale::classic());
    (text << ... << parts);
    return text.str();
}

template <class Error = std::invalid_argument, class... Parts>
void require(bool condition, const Parts&... parts) {
    if (!condition) throw Error(message(parts...));
}

}  // namespace fastsoftimpute::detail

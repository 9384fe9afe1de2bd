// Byte sizes as people write them; declared in process.h.
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>

#include "core/error.h"
#include "core/system/process.h"

namespace wherry {
namespace {

// A smaller number with no unit was surely meant as MiB or GiB.
constexpr double kSmallestBare = 1 << 20;
constexpr double kLargest = 0x1p60;

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kSpace)));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::optional<double> unit_bytes(std::string_view text) {
  std::string unit(text);
  for (char& c : unit) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (unit == "b" || unit == "bytes") return 1;
  const size_t prefix = std::string_view("kmgt").find(unit.front());
  if (prefix == std::string_view::npos) return std::nullopt;
  const std::string_view rest = std::string_view(unit).substr(1);
  const auto power = static_cast<double>(prefix + 1);
  if (rest == "b") return std::pow(1000.0, power);
  if (rest.empty() || rest == "i" || rest == "ib") return std::pow(1024.0, power);
  return std::nullopt;
}

std::optional<double> bytes_of(std::string_view text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789."));
  const std::string_view unit = trim(text.substr(digits.size()));
  double number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  if (unit.empty()) return number >= kSmallestBare ? std::optional(number) : std::nullopt;
  const std::optional<double> scale = unit_bytes(unit);
  return scale ? std::optional(std::round(number * *scale)) : std::nullopt;
}

// A long text is cut between characters, so that the message stays valid UTF-8.
std::string quoted(std::string_view text) {
  size_t length = std::min<size_t>(text.size(), 40);
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80) --length;
  std::string shown(text.substr(0, length));
  std::ranges::replace(shown, '\0', '?');
  return fmt::format("\"{}{}\"", shown, length < text.size() ? "..." : "");
}

std::string three_digits(int64_t bytes, bool up) {
  constexpr std::array kUnits{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  size_t unit = 0;
  for (; std::abs(value) >= 1024; value /= 1024) ++unit;
  const double scale = std::abs(value) < 10 ? 100 : std::abs(value) < 100 ? 10 : 1;
  value = (up ? std::ceil(value * scale) : std::round(value * scale)) / scale;
  if (value == 1024) return fmt::format("1 {}", kUnits[unit + 1]);
  return fmt::format("{:g} {}", value, kUnits[unit]);
}

}  // namespace

int64_t parse_size(std::string_view text) {
  const std::optional<double> bytes = bytes_of(trim(text));
  require_value(bytes && *bytes >= 1 && *bytes <= kLargest,
                "{} is not a size. Write a positive number and a unit, such as 2GiB, 2GB, 2g, 1.5G "
                "or 2048MiB",
                quoted(text));
  return static_cast<int64_t>(*bytes);
}

std::string format_size(int64_t bytes) { return three_digits(bytes, false); }

std::string format_size_up(int64_t bytes) { return three_digits(bytes, true); }

}  // namespace wherry

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "preload/common/settings/values.hpp"

#include "report/wording/wording.hpp"

namespace mutrace {

struct Format {
  std::string_view name;
  std::string_view extension;
  /// How it selects rows, if it shows only a few.
  std::optional<Defaults> selects;
  std::string (*render)(const Report&, const RenderOptions&);
  bool is_binary = false;
  /// Whether its first lines give the process id.
  bool names_process = true;
};

/// `name` is one of the format setting's choices. JSON for a `file` that ends in .gz is compressed.
const Format& format_named(std::string_view name, std::string_view file = {});

/// Empty if the settings ask for a file that has everything.
inline std::optional<Defaults> only_shown_by(const settings::Values& settings) {
  using settings::Id;
  return settings.given(Id::save) ? std::nullopt : format_named(settings.text(Id::format)).selects;
}

}  // namespace mutrace

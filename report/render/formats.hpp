#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "preload/settings/values.hpp"
#include "report/analysis/selection.hpp"
#include "report/profile/profile.hpp"

namespace mutrace {

struct RenderOptions {
  const settings::Values& settings;
  bool colour = false;
};

std::string render_text(const Profile& profile, const RenderOptions& options);
std::string render_classic(const Profile& profile, const RenderOptions& options);

struct Format {
  std::string_view name;
  std::string_view extension;
  /// How it selects rows, if it shows only some.
  std::optional<Defaults> selects;
  std::string (*render)(const Profile&, const RenderOptions&);
};

/// `name` is one of the format setting's choices.
const Format& format_named(std::string_view name);

}  // namespace mutrace

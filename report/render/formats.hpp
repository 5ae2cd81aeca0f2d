#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "preload/common/settings/values.hpp"
#include "report/analysis/table_rows.hpp"
#include "report/model/profile.hpp"

namespace mutrace {

struct RenderOptions {
  const settings::Values& settings;
  bool colour = false;
};

std::string render_text(const Profile& profile, const RenderOptions& options);
std::string render_classic(const Profile& profile, const RenderOptions& options);
std::string render_pprof(const Profile& profile, const RenderOptions& options);
std::string render_folded(const Profile& profile, const RenderOptions& options);
std::string render_html(const Profile& profile, const RenderOptions& options);
std::string render_timeline(const Profile& profile, const RenderOptions& options);

struct Format {
  std::string_view name;
  std::string_view extension;
  /// How it selects rows, if it shows only a few.
  std::optional<Defaults> selects;
  std::string (*render)(const Profile&, const RenderOptions&);
  bool is_binary = false;
  /// Whether its first lines give the process id.
  bool names_process = true;
};

/// `name` is one of the format setting's choices. JSON for a `file` that ends in .gz is compressed.
const Format& format_named(std::string_view name, std::string_view file = {});

}  // namespace mutrace

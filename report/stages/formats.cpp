#include "report/stages/formats.hpp"

#include <algorithm>
#include <array>

#include "report/base/gzip.hpp"
#include "report/exports/exports.hpp"
#include "report/html/html_page.hpp"
#include "report/saved/saved.hpp"
#include "report/text/text_report.hpp"

namespace mutrace {
namespace {

std::string render_json(const Report& profile, const RenderOptions& options) {
  return to_json(profile, profile.findings, options.settings.enabled(settings::Id::compact));
}

constexpr Format kPackedJson{"gzipped json",
                             "json.gz",
                             std::nullopt,
                             [](const Report& profile, const RenderOptions& options) {
                               return gzipped(render_json(profile, options));
                             },
                             true,
                             false};

constexpr std::array kFormats{
    Format{"text", "txt", Defaults::ours, render_text},
    Format{"classic", "txt", Defaults::classic, render_classic},
    Format{"json", "json", std::nullopt, render_json},
    Format{"pprof", "pb.gz", std::nullopt, render_pprof, true, false},
    Format{"folded", "folded", std::nullopt, render_folded, false, false},
    Format{"html", "html", std::nullopt, render_html},
    Format{"timeline", "trace.json", std::nullopt, render_timeline},
};

}  // namespace

const Format& format_named(std::string_view name, std::string_view file) {
  if (name == "json" && file.ends_with(".gz")) return kPackedJson;
  const auto* const found = std::ranges::find(kFormats, name, &Format::name);
  return found != kFormats.end() ? *found : kFormats[0];
}

}  // namespace mutrace

#include "report/render/formats.hpp"

#include <algorithm>
#include <array>

#include "report/saved/json.hpp"

namespace mutrace {
namespace {

constexpr std::array kFormats{
    Format{"text", "txt", Defaults::ours, render_text},
    Format{"classic", "txt", Defaults::classic, render_classic},
    Format{"json", "json", std::nullopt,
           [](const Profile& profile, const RenderOptions&) { return to_json(profile); }},
    Format{"pprof", "pb.gz", std::nullopt, render_pprof, true, false},
    Format{"folded", "folded", std::nullopt, render_folded, false, false},
    Format{"html", "html", std::nullopt, render_html},
    Format{"timeline", "trace.json", std::nullopt, render_timeline},
};

}  // namespace

const Format& format_named(std::string_view name) {
  const auto* const found = std::ranges::find(kFormats, name, &Format::name);
  return found != kFormats.end() ? *found : kFormats[0];
}

}  // namespace mutrace

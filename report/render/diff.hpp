#pragma once

#include <string>

#include "report/analysis/comparison.hpp"
#include "report/render/formats.hpp"

namespace mutrace {

std::string render_diff_text(const Comparison& comparison, const RenderOptions& options);
std::string render_diff_json(const Comparison& comparison, const RenderOptions& options);
std::string render_diff_html(const Comparison& comparison, const RenderOptions& options);

}  // namespace mutrace

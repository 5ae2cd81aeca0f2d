#pragma once

#include <string>

#include "report/analysis/comparison.hpp"
#include "report/render/formats.hpp"

namespace mutrace {

std::string render_diff_text(const Comparison& comparison, const RenderOptions& options);
std::string render_diff_json(const Comparison& comparison);

/// A load as the waiting in each second: `820 ms/s`.
std::string load_text(double load);

}  // namespace mutrace

#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "report/reporter/tree.hpp"
#include "report/sampler/matcher.hpp"
#include "report/symbols/symbolizer.hpp"

namespace mutrace {

/// What a reporter has once, however many processes it serves. That takes in all of its threads.
struct Commons {
  settings::Values settings;
  /// Its processes, with those that have ended and await their reports.
  std::atomic<std::size_t> company = 0;
  /// They are kept from one report to the next only for the sake of other processes.
  std::atomic<bool> keeps_modules = false;
  std::shared_ptr<OpenModules> modules = std::make_shared<OpenModules>();

  FileLanes files;
  Lane making;
  /// For what is brief, but too slow for the main thread.
  Lane errands;
  SamplerThread sampler;
  Matcher matcher{sampler};
  std::optional<Tree> tree;
};

}  // namespace mutrace

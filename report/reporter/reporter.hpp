#pragma once

namespace mutrace {

/// The life of a reporter that the library has started, with the descriptors of layout.hpp: keeps
/// the beat while the program runs, and reports when it is asked to or finds the program gone.
int be_reporter();

}  // namespace mutrace

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mutrace {

/// Empty unless `symbol` is Rust's, in either of its manglings. The name has no hash, and reads
/// like one of C++: `<app::Cache as Drop>::drop` becomes `app::Cache::drop`.
std::optional<std::string> demangle_rust(std::string_view symbol);

}  // namespace mutrace

#include "tests/end_to_end/exports.hpp"

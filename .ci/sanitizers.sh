# shellcheck shell=bash

# configure FOLDER SANITIZERS OPTIMIZATION [OPTION...]
configure() {
  CC=clang CXX=clang++ cmake -S . -B "$1" -DMUTRACE_SANITIZE="$2" -DMUTRACE_BUILD_TESTS=ON \
    -DMUTRACE_WERROR=ON -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_CXX_FLAGS="$3 -fsanitize-ignorelist=$PWD/.ci/sanitizers.ignored" "${@:4}" >/dev/null
}

# Old sanitizer runtimes cannot cope with the address randomization of new kernels.
steadily() { setarch --addr-no-randomize "$@"; }

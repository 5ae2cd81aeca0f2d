#pragma once

namespace mutrace {

/// A call that returns 0 or an errno, for a function that is no template to make. It refers to the
/// callable that it was made from, and must not outlive that.
class Callback {
 public:
  template <typename Call>
  Callback(const Call& call)  // NOLINT(google-explicit-constructor)
      : call_(&call), make_([](const void* it) { return (*static_cast<const Call*>(it))(); }) {}

  int operator()() const { return make_(call_); }

 private:
  const void* call_;
  int (*make_)(const void*);
};

}  // namespace mutrace

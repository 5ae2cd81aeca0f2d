#pragma once

// The processes of a family share a reporter: one for each user, as it parses what they write and
// writes files for them. The first that needs it opens a door, which is a socket with a name and
// no file, and the reporter takes that over. The others send their descriptors there, and go on.

namespace mutrace {

/// Once per program image.
void find_family();

class Door {
 public:
  Door() = default;
  ~Door() { close(); }
  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;

  /// Returns the id of the reporter that has been given these, or else zero. The door is then ours
  /// to hand to a new one, if nobody else has it.
  int join(int arena_file, int destination);

  /// -1 unless it is ours.
  [[nodiscard]] int descriptor() const { return socket_; }

 private:
  void close();

  int socket_ = -1;
};

}  // namespace mutrace

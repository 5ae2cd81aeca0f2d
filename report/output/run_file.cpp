#include "report/output/run_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>
#include <thread>

#include "preload/common/outdated.hpp"
#include "report/base/descriptor.hpp"
#include "report/capture/process_files.hpp"
#include "report/output/write.hpp"

namespace mutrace {
namespace {

namespace fs = std::filesystem;

/// The process that wrote a file, and how long that waited if it may be displaced; where the file
/// system can keep that.
constexpr const char* kAuthorAttribute = "user.mutrace.pid";
constexpr const char* kWaitAttribute = "user.mutrace.wait";

std::uint64_t inode_of(const fs::path& path) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

/// Most formats give the process id near their start. Zero if it is not known.
std::int32_t author_of(const fs::path& report) {
  std::int32_t author = 0;
  if (getxattr(report.c_str(), kAuthorAttribute, &author, sizeof author) == sizeof author)
    return author;
  std::array<char, 512> head{};
  std::ifstream(report).read(head.data(), head.size() - 1);
  const std::string_view text = head.data();
  for (const std::string_view marker : {"\"pid\":", "(pid "}) {
    if (const std::size_t at = text.find(marker); at != std::string_view::npos) {
      return static_cast<std::int32_t>(std::strtol(&text[at] + marker.size(), nullptr, 10));
    }
  }
  return 0;
}

/// Keeps the run's other reporters out of the directory, though not for ever.
Descriptor lock_directory(const fs::path& directory) {
  Descriptor lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  constexpr int kAttempts = 1000;
  for (int i = 0;
       i < kAttempts && flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return lock;
}

}  // namespace

RunFile::RunFile(const settings::Values& settings, settings::Id setting, const fs::path& directory,
                 const layout::Process& process)
    : path_(directory / with_process_id(settings.text(setting), process.pid)),
      pid_(process.pid),
      root_(process.image_pid),
      run_started_ns_(process.image_started_realtime_ns),
      image_started_ns_(process.image_started_realtime_ns),
      has_own_name_(with_process_id(settings.text(setting), 0) !=
                    with_process_id(settings.text(setting), 1)),
      is_under_reporter_(process.forked_from_recording != 0),
      names_descriptor_(settings::descriptor_named_by(settings.text(setting))) {
  const std::string entry =
      fmt::format("{}={}{}", settings::describe(setting).variable, settings.text(setting), '\0');
  for (pid_t ancestor = process.image_parent; ancestor > 0;) {
    const auto status = status_of(ancestor);
    if (!status || read_process_file(ancestor, "environ").find(entry) == std::string::npos) break;
    const std::string maps = read_process_file(ancestor, "maps");
    if (maps.find("libmutrace") == std::string::npos) break;
    is_under_reporter_ = is_under_reporter_ || maps.find("/memfd:mutrace") != std::string::npos;
    root_ = ancestor;
    ancestor = status->parent;
  }
  if (const auto status = status_of(root_)) {
    run_started_ns_ = std::min(run_started_ns_, status->started_realtime_ns);
  }
}

bool RunFile::is_of_this_run(const fs::path& path) const {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return false;
  const std::int64_t written = nanoseconds_in(status.st_mtim);
  const std::int32_t author = author_of(path);
  const bool may_be_ours = author != 0 || (!names_process_ && status.st_size > 0);
  if (!may_be_ours || written < run_started_ns_) return false;
  if (written >= image_started_ns_) return true;
  // The root process may have been something else before its exec, such as the shell that started
  // an earlier run.
  std::int32_t root = 0;
  if (getxattr(path.c_str(), kRunAttribute, &root, sizeof root) == sizeof root)
    return root == root_;
  // A process's start is known only to a clock tick. Within that, the order of ids settles it.
  constexpr std::int64_t kClockTickNs = 12'000'000;
  return written - run_started_ns_ > kClockTickNs || author >= root_;
}

fs::path RunFile::unused(const fs::path& path) const {
  fs::path candidate = path;
  for (int number = 2; is_of_this_run(candidate); ++number) {
    candidate = fmt::format("{}.{}", path.native(), number);
  }
  return candidate;
}

fs::path RunFile::claim(const fs::path& file, const Report& report) {
  if (!claimed_.empty() && inode_of(claimed_) == claimed_inode_) return claimed_;
  const auto with_pid = [&](std::int32_t pid) {
    return unused(has_own_name_ ? file : fs::path(fmt::format("{}.{}", file.native(), pid)));
  };
  if (is_under_reporter_) return with_pid(pid_);
  if (!is_of_this_run(file)) return file;
  Nanoseconds others_wait = Nanoseconds::max();
  getxattr(file.c_str(), kWaitAttribute, &others_wait, sizeof others_wait);
  if (report.yields || (pid_ != root_ && report.wait <= others_wait)) return with_pid(pid_);
  fs::rename(file, with_pid(author_of(file)));
  return file;
}

std::optional<fs::path> RunFile::write(const Report& report, Patience& patience) {
  // The reporter has none of the program's descriptors but the one for the report.
  if (names_descriptor_) throw std::system_error(EBADF, std::generic_category());
  names_process_ = report.names_process;
  std::optional<fs::path> other_name;
  const auto place = [&](NewFile& whole, const fs::path& file) {
    const Descriptor lock = lock_directory(file.parent_path());
    claimed_ = claim(file, report);
    if (claimed_ != file) other_name = claimed_;
    whole.rename_to(claimed_);
    claimed_inode_ = inode_of(claimed_);
    setxattr(claimed_.c_str(), kAuthorAttribute, &pid_, sizeof pid_, 0);
    setxattr(claimed_.c_str(), kRunAttribute, &root_, sizeof root_, 0);
    if (pid_ != root_)
      setxattr(claimed_.c_str(), kWaitAttribute, &report.wait, sizeof report.wait, 0);
  };
  write_file(path_, report.text, {place, !is_under_reporter_, &patience});
  return other_name;
}

std::vector<fs::path> files_named_after(const fs::path& file, std::uint64_t since_ms) {
  std::vector<fs::path> files;
  std::error_code error;
  const fs::path real = fs::is_symlink(file, error) ? fs::canonical(file, error) : file;
  const std::string prefix = real.filename().native() + ".";
  for (const fs::directory_entry& entry :
       fs::directory_iterator((fs::path(".") / real).parent_path(), error)) {
    const std::string name = entry.path().filename();
    struct stat status {};
    if (name.starts_with(prefix) && name.size() > prefix.size() &&
        name.find_first_not_of("0123456789.", prefix.size()) == std::string::npos &&
        stat(entry.path().c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        static_cast<std::uint64_t>(nanoseconds_in(status.st_mtim)) / 1'000'000 >= since_ms)
      files.push_back(real.parent_path() / name);
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace mutrace

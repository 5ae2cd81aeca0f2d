#include "report/sampler/sampler.hpp"

#include "report/probes/real_kernel.hpp"
#include "report/sampler/looks.hpp"

namespace mutrace {

Sampler::Sampler(SamplerThread& thread, std::span<std::byte> arena, const layout::Process& process,
                 const settings::Values& settings, ModuleFiles& files)
    : thread_(thread),
      kernel_(std::make_unique<RealKernel>(process.pid, process.clock)),
      rounds_(std::make_unique<Rounds>(*kernel_, arena, process, settings, files)) {
  auto& header = *reinterpret_cast<layout::Header*>(arena.data());
  if (process.is_attached != 0) rounds_->take_census();
  looks_ = std::make_unique<Looks>(*kernel_, *rounds_, settings.number(settings::Id::sample_rate));
  try {
    job_.emplace(thread, [this](std::size_t processes, Looks::Length& paid_up_to) {
      const Looks::Length rest = looks_->step(processes, paid_up_to);
      is_idle_ = looks_->may_doze();
      return rest;
    });
  } catch (const std::system_error& error) {
    header.sampling.error.store(error.code().value());
    header.sampling.state.store(layout::Sampling::State::refused);
  }
}

Sampler::~Sampler() {
  if (!job_) return;
  job_.reset();
  const auto turn = thread_.hold();
  rounds_->finish();
}

}  // namespace mutrace

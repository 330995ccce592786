#include "compute/vulkan/runtime/queue.h"

#include <thread>

#include "base/stopwatch.h"

namespace hearth::vulkan {
namespace {

/// Few enough that the GPU starts early, and that a desktop does not take a batch for a hang.
constexpr int batch_commands = 48;
constexpr size_t max_batches_in_flight = 64;
/// A sleeping thread wakes late by a few percent of a decoding step.
constexpr double spin_seconds = 0.02;

}  // namespace

class Queue::Recorded final : public Recording {
 public:
  /// Commands that run as one batch, and then the host's step, if there is one.
  struct Segment {
    std::vector<Command> commands;
    std::function<void()> step;
    VkCommandBuffer buffer = VK_NULL_HANDLE;
  };

  explicit Recorded(Queue& queue) : queue_(queue) {}
  ~Recorded() override {
    queue_.drain();
    for (const Segment& segment : segments) {
      if (segment.buffer != VK_NULL_HANDLE) queue_.used_.emplace_front(0, segment.buffer);
    }
  }
  Recorded(const Recorded&) = delete;
  Recorded& operator=(const Recorded&) = delete;

  std::vector<Segment> segments{1};
  std::vector<std::shared_ptr<const void>> held;

 private:
  Queue& queue_;
};

Queue::Queue(const Gpu& gpu, VkPipelineLayout layout)
    : gpu_(gpu),
      layout_(layout),
      lane_(layout != VK_NULL_HANDLE ? gpu.lanes.computing : gpu.lanes.copying),
      queue_(gpu.queue(lane_)),
      profile_(layout != VK_NULL_HANDLE ? Profile::open(gpu) : nullptr) {
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                     .queueFamilyIndex = lane_.family};
  pool_ = {gpu.device(), vkCreateCommandPool, pool, "starting"};
  const VkSemaphoreTypeCreateInfo type{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                       .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  const VkSemaphoreCreateInfo timeline{VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
  timeline_ = {gpu.device(), vkCreateSemaphore, timeline, "starting"};
  const VkEventCreateInfo event{VK_STRUCTURE_TYPE_EVENT_CREATE_INFO};
  if (!gpu.card.is_partial()) signal_ = {gpu.device(), vkCreateEvent, event, "starting"};
}

Queue::~Queue() {
  drain();
  vkQueueWaitIdle(queue_);
}

Queue::Ticket Queue::finished() const {
  Ticket reached = 0;
  check(vkGetSemaphoreCounterValue(gpu_.device(), timeline_.get(), &reached), "computing");
  return reached;
}

VkCommandBuffer Queue::take_buffer() {
  if (used_.size() > max_batches_in_flight) await(used_.front().first);
  VkCommandBuffer buffer = VK_NULL_HANDLE;
  if (!used_.empty() && used_.front().first <= awaited_) {
    buffer = used_.front().second;
    used_.pop_front();
    return buffer;
  }
  const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                         .commandPool = pool_.get(),
                                         .commandBufferCount = 1};
  check(vkAllocateCommandBuffers(gpu_.device(), &info, &buffer), "recording commands");
  return buffer;
}

void Queue::open_batch() {
  if (!writer_)
    writer_.emplace(take_buffer(), VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT, layout_);
}

void Queue::add(const Command& command) {
  if (recording_ != nullptr) return recording_->segments.back().commands.push_back(command);
  if (command.order == Order::After) {
    if (profile_ && profile_->is_full()) await(ticket());
    if (writer_ && writer_->count() >= batch_commands) submit();
  }
  open_batch();
  if (profile_) profile_->precede(writer_->buffer(), command);
  writer_->write(command);
  ++added_;
}

void Queue::follow(Queue& other, Ticket ticket) {
  if (other.has_run(ticket)) return;
  submit();
  open_batch();
  leader_.emplace(other.timeline_.get(), ticket);
}

void Queue::submit(VkCommandBuffer recorded) {
  check(failure_, "computing");
  std::array<VkCommandBuffer, 2> buffers{};
  uint32_t count = 0;
  if (writer_) {
    if (profile_) profile_->end_batch(writer_->buffer());
    CommandWriter writer = *std::exchange(writer_, std::nullopt);
    buffers[count++] = writer.finish();
    used_.emplace_back(submitted_ + 1, buffers[0]);
  }
  if (recorded != VK_NULL_HANDLE) buffers[count++] = recorded;
  if (count == 0) return;

  const Ticket next = ++submitted_;
  VkSemaphore timeline = timeline_.get();
  const uint32_t waits = leader_ ? 1 : 0;
  const auto leader = std::exchange(leader_, std::nullopt).value_or(std::pair(timeline, 0));
  const VkPipelineStageFlags waiting = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
  const VkTimelineSemaphoreSubmitInfo values{
      .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
      .waitSemaphoreValueCount = waits,
      .pWaitSemaphoreValues = &leader.second,
      .signalSemaphoreValueCount = 1,
      .pSignalSemaphoreValues = &next};
  const VkSubmitInfo batch{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                           .pNext = &values,
                           .waitSemaphoreCount = waits,
                           .pWaitSemaphores = &leader.first,
                           .pWaitDstStageMask = &waiting,
                           .commandBufferCount = count,
                           .pCommandBuffers = buffers.data(),
                           .signalSemaphoreCount = 1,
                           .pSignalSemaphores = &timeline};
  failure_ = vkQueueSubmit(queue_, 1, &batch, VK_NULL_HANDLE);
  check(failure_, "computing");
}

bool Queue::has_run(Ticket ticket) {
  if (ticket > submitted_) submit();
  if (ticket > awaited_ && finished() < ticket) return false;
  await(ticket);
  return true;
}

void Queue::await(Ticket ticket) {
  if (ticket > submitted_) submit();
  check(failure_, "computing");
  if (ticket <= awaited_) return;
  // A GPU that shares the processor's power is better off if the thread sleeps.
  if (!gpu_.card.shares_main_memory()) {
    for (const Stopwatch watch; finished() < ticket && watch.seconds() < spin_seconds;) {
    }
  }
  VkSemaphore timeline = timeline_.get();
  const VkSemaphoreWaitInfo info{.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                                 .semaphoreCount = 1,
                                 .pSemaphores = &timeline,
                                 .pValues = &ticket};
  failure_ = vkWaitSemaphores(gpu_.device(), &info, UINT64_MAX);
  check(failure_, "computing");
  awaited_ = ticket;
  if (profile_ && awaited_ == this->ticket()) profile_->collect();
}

void Queue::drain() noexcept {
  try {
    await(ticket());
  } catch (const std::exception&) {
    if (failure_ == VK_SUCCESS) failure_ = VK_ERROR_DEVICE_LOST;
    vkQueueWaitIdle(queue_);  // the batches before one that was refused may still be running
  }
}

// The host sees an event sooner than a semaphore, which takes a batch of its own and, with most
// drivers, an interrupt.
void Queue::await_signal() {
  if (signal_.get() == VK_NULL_HANDLE) return await(submitted_);
  const Stopwatch watch;
  while (vkGetEventStatus(gpu_.device(), signal_.get()) != VK_EVENT_SET) {
    if (watch.seconds() > spin_seconds) {
      await(submitted_);
      break;
    }
    if (gpu_.card.shares_main_memory()) std::this_thread::yield();
  }
  check(vkResetEvent(gpu_.device(), signal_.get()), "computing");
}

void Queue::when_reached(std::function<void()> step) {
  catch_up();
  if (signal_.get() != VK_NULL_HANDLE) add({Signal{signal_.get()}});
  put_off_ = std::move(step);
}

void Queue::catch_up() {
  if (put_off_) on_host([] {});
}

void Queue::on_host(std::function<void()> step) {
  if (put_off_) {
    step = [this, first = std::exchange(put_off_, nullptr), second = std::move(step)] {
      await_signal();
      first();
      second();
    };
  }
  if (recording_ == nullptr) {
    submit();
    return step();
  }
  recording_->segments.back().step = std::move(step);
  recording_->segments.emplace_back();
}

void Queue::keep(std::shared_ptr<const void> held) {
  if (recording_ != nullptr) recording_->held.push_back(std::move(held));
}

std::unique_ptr<Recording> Queue::record(const std::function<void()>& body) {
  catch_up();
  auto recording = std::make_unique<Recorded>(*this);
  recording_ = recording.get();
  try {
    body();
    catch_up();
  } catch (...) {
    put_off_ = nullptr;
    recording_ = nullptr;
    throw;
  }
  recording_ = nullptr;
  if (profile_) return recording;  // its commands are timed one by one
  for (Recorded::Segment& segment : recording->segments) {
    if (segment.commands.empty()) continue;
    segment.buffer = take_buffer();
    CommandWriter writer(segment.buffer, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, layout_);
    for (const Command& command : std::exchange(segment.commands, {})) writer.write(command);
    writer.finish();
  }
  return recording;
}

void Queue::replay(const Recording& recording) {
  catch_up();
  ++added_;
  for (const Recorded::Segment& segment : static_cast<const Recorded&>(recording).segments) {
    for (const Command& command : segment.commands) add(command);
    submit(segment.buffer);
    if (segment.step) segment.step();
  }
}

}  // namespace hearth::vulkan

// Every decision of a plan, with its reason and its line.
#include <map>

#include "core/system/process.h"
#include "plan/passes.h"
#include "runtime/report.h"

namespace wherry::runtime {
namespace {

using plan::kNone;
using plan::Op;
using plan::Step;
using plan::StepKind;

// Lines under headings. Equal lines, as from the tiles of one op, are counted.
class Sections {
 public:
  void add(std::string_view heading, std::string line) {
    Section& section = sections_[heading];
    const auto [found, is_new] = section.counts.try_emplace(std::move(line), 0);
    if (is_new) section.order.push_back(&*found);
    ++found->second;
  }

  std::string text() {
    std::string text;
    std::vector<std::string_view> headings = plan::pass_switches();
    headings.insert(headings.begin(), "escapes");
    for (const std::string_view heading : headings) {
      const Section& section = sections_[heading];
      if (!section.order.empty()) text += fmt::format("\n\n{}", heading);
      for (const auto* entry : section.order) {
        text += fmt::format("\n  {}", entry->first);
        if (entry->second > 1) text += fmt::format(" ({} times)", entry->second);
      }
    }
    return text;
  }

 private:
  struct Section {
    std::map<std::string, int> counts;
    std::vector<const std::pair<const std::string, int>*> order;
  };
  std::map<std::string_view, Section> sections_;
};

std::string place(Name source, Name module) {
  std::string text(source ? to_string(source) : "no line");
  return module ? fmt::format("{} in {}", text, to_string(module)) : text;
}

std::string described(const Identity& identity, int64_t bytes) {
  const std::string maker = identity.op ? fmt::format(" from {}", to_string(identity.op)) : "";
  return fmt::format("{}: {}{}, {}", place(identity.source, identity.module),
                     to_string(identity.role), maker, format_size(bytes));
}

void explain_buffers(const Prepared& prepared, Sections& sections) {
  for (const graph::Buffer& buffer : prepared.buffers) {
    if (buffer.kind != graph::BufferKind::Escaping) continue;
    sections.add("escapes", fmt::format("{}: {}", described(buffer.identity, buffer.bytes),
                                        to_string(buffer.holder)));
  }
  for (const graph::BufferId id : prepared.plan().sent_to_disk) {
    const graph::Buffer& buffer = prepared.buffers[id];
    sections.add("spill", described(buffer.identity, buffer.bytes) +
                              ": moves to disk for good, to leave memory for the step");
  }
}

void explain_transfer(const Prepared& prepared, const Step& step, Sections& sections) {
  const plan::ValueId value = prepared.plan().schedule.instances[step.transferred()];
  const bool in_backing = step.disk_offset == kNone;
  const char* what = in_backing ? "written, since it changed" : "written out, to meet the budget";
  if (step.kind == StepKind::Read) what = in_backing ? "read, since it lives on disk" : "read back";
  const int64_t bytes = prepared.plan().program.values[value].bytes;
  sections.add("spill", fmt::format("{}: {}", described(prepared.identity_of(value), bytes), what));
}

void explain_op(const Prepared& prepared, plan::StepId id, Sections& sections) {
  const plan::Plan& plan = prepared.plan();
  const Step& step = plan.schedule.steps[id];
  const Op& op = plan.program.ops[step.op];
  const Origin& origin = prepared.origins[op.node];
  const std::string name =
      fmt::format("{}: {}", place(origin.source, origin.module), op.schema->name);
  if (step.again) {
    int64_t bytes = 0;
    for (const plan::Result& result : op.results) bytes += plan.program.values[result.value].bytes;
    sections.add("recompute",
                 fmt::format("{} runs again instead of keeping {}, {}", name, format_size(bytes),
                             step.forced ? "to meet the budget"
                                         : "since it is nearly free or feeds another repeat"));
  }
  for (const std::string& line :
       plan::explain_reuse(plan.program, plan.schedule, plan.slots, id, plan.reuses)) {
    sections.add("reuse", fmt::format("{}: {}", name, line));
  }
}

}  // namespace

std::string explain(const Prepared& prepared) {
  const plan::Plan& plan = prepared.plan();
  Sections sections;
  explain_buffers(prepared, sections);
  for (const auto& [pass, node, text] : plan.program.notes) {
    const Origin& origin = prepared.origins[node];
    sections.add(pass, fmt::format("{}: {}", place(origin.source, origin.module), text));
  }
  for (const auto& [value, notes] : plan.program.obstacles) {
    const plan::Value& whole = plan.program.values[value];
    for (const auto& [pass, node, text] : notes) {
      const Origin& origin = prepared.origins[node];
      sections.add(pass,
                   fmt::format("{}: {} ({}) stays whole: {}", place(origin.source, origin.module),
                               *whole.layout, format_size(whole.bytes), text));
    }
  }
  if (const Floor floor = floor_of(prepared); floor.bytes > 0) sections.add("tile", floor.text);
  for (plan::StepId id = 0; id < std::ssize(plan.schedule.steps); ++id) {
    const Step& step = plan.schedule.steps[id];
    step.kind == StepKind::Run ? explain_op(prepared, id, sections)
                               : explain_transfer(prepared, step, sections);
  }
  return summary(prepared) + sections.text();
}

}  // namespace wherry::runtime

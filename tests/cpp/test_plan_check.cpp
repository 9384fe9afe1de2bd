#include <doctest/doctest.h>

#include "plan/plan.h"

using namespace wherry;
using namespace wherry::plan;

namespace {

// a = exp(x); b = sin(a); c = b @ b; x = c + a
Plan small_plan(bool on_disk) {
  const Layout square = contiguous_layout({32, 32}, DType::Float32);
  graph::Graph graph;
  graph.buffers.assign(4, {.bytes = square.nbytes()});
  graph.buffers[0].kind = graph::BufferKind::External;
  graph.buffers[0].on_disk = on_disk;
  const graph::Value x{0, 0, square}, a{1, 1, square}, b{2, 1, square}, c{3, 1, square};
  graph.nodes = {{&schema_named("exp"), {x}, {}, {a}},
                 {&schema_named("sin"), {a}, {}, {b}},
                 {&schema_named("matmul"), {b, b, {}}, {}, {c}},
                 {&schema_named("add"), {c, a}, {Scalar(1)}, {{0, 1, square}}}};
  return make_plan(graph, {.switched_off = {"fuse"}, .verify = true}, std::nullopt);
}

Step& step_of(Plan& plan, std::string_view op) {
  return *std::ranges::find_if(plan.schedule.steps, [&](const Step& step) {
    return step.kind == StepKind::Run && plan.program.ops[step.op].is(op);
  });
}

Step& transfer_of(Plan& plan, StepKind kind) {
  return *std::ranges::find(plan.schedule.steps, kind, &Step::kind);
}

Slot& result_of(Plan& plan, std::string_view op) {
  return plan.slots.slots[plan.slots.of_instance[step_of(plan, op).results[0]]];
}

void expect_fault(const Plan& plan, const char* text) {
  CHECK_THROWS_WITH_AS(check_plan(plan), doctest::Contains(text), Error);
}

}  // namespace

TEST_CASE("the checker finds faults planted in memory") {
  Plan plan = small_plan(false);
  check_plan(plan);
  SUBCASE("a result on a value that is read later") {
    result_of(plan, "sin").offset = result_of(plan, "exp").offset;
    expect_fault(plan, "is not where it is read");
  }
  SUBCASE("a result on an input that the kernel still reads") {
    result_of(plan, "matmul").offset = result_of(plan, "sin").offset;
    expect_fault(plan, "without permission");
  }
  SUBCASE("a result on part of an input") {
    plan.arena_bytes *= 2;
    result_of(plan, "sin").offset = result_of(plan, "exp").offset + 64;
    expect_fault(plan, "part of an input");
  }
  SUBCASE("a result past the end of the arena") {
    result_of(plan, "exp").offset = plan.arena_bytes;
    expect_fault(plan, "no place in the arena");
  }
  SUBCASE("ops out of order") {
    std::swap(step_of(plan, "exp"), step_of(plan, "sin"));
    expect_fault(plan, "is not where it is read");
  }
  SUBCASE("an op left out") {
    plan.schedule.steps.pop_back();
    expect_fault(plan, "never runs");
  }
}

TEST_CASE("the checker finds faults planted in disk traffic") {
  Plan plan = small_plan(true);
  check_plan(plan);
  SUBCASE("a read that is not waited for") {
    ++transfer_of(plan, StepKind::Read).end;
    expect_fault(plan, "is not where it is read");
  }
  SUBCASE("a write that starts before its value is made") {
    --transfer_of(plan, StepKind::Write).begin;
    expect_fault(plan, "is not where it is read");
  }
  SUBCASE("a result that never lands") {
    plan.transfers.starts.pop_back();
    plan.transfers.ends.pop_back();
    expect_fault(plan, "is not where it is read");
  }
}

import wherry


def test_new_shapes_keep_the_arena_where_the_budget_has_room():
    weight = wherry.randn(64, 4096)

    def largest_sum(x):
        return (x @ weight).cumsum(0).cumsum(1).amax()

    step = wherry.to_static(largest_sum, memory="64GiB")
    inputs = [wherry.randn(rows, 64) for rows in (1024, 16, 2048)]
    wanted = [float(largest_sum(x)) for x in inputs]
    wherry.memory.trim()
    found, kept = [], []
    for x in inputs:
        found.append(float(step(x)))
        kept.append(wherry.memory.reserved() - wherry.memory.allocated())
    assert found == wanted
    assert 16 << 20 <= kept[0] == kept[1] < kept[2] == step.last_plan.arena_bytes

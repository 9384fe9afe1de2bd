"""Every declared op, and its gradients, run under to_static."""

from op_bridge import difference, identical, run, to_torch, tolerance_of, wherry_tensors
from op_table import cases, every_op

import wherry


@every_op()
def test_static_mode_gives_the_eager_results(name):
    def step(case, tensors):
        outputs = run(case, tensors)
        wanted = [tensor for tensor in tensors.values() if tensor.requires_grad]
        if outputs[0] is not None and outputs[0].requires_grad:
            loss = (outputs[0] * outputs[0]).sum()
            outputs += wherry.autograd.grad([loss], wanted, allow_unused=True)
        return outputs

    first = next(cases(name)).dtype
    for case in cases(name, [first]):
        eager = step(case, wherry_tensors(case, case.differentiable()))
        tensors = wherry_tensors(case, case.differentiable())
        static = wherry.to_static(lambda c=case, t=tensors: step(c, t), verify=True)()
        for got, want in zip(map(to_torch, static), map(to_torch, eager), strict=True):
            if want is not None and not identical(got, want):
                wrong = difference(got, want, tolerance_of(case, want.dtype))
                assert got.dtype == want.dtype and not wrong, f"{case}: {wrong}"

"""PyTorch, as it is and under torch.compile, which fuses the draws, the payoffs and their sum."""

import torch

from benchmarks.gpu.workloads import SEED, discount, log_return

_TRIALS = 1 << 28  # at a time


class PyTorch:
    def __init__(self, device):
        self._device = torch.device(device.name)
        torch.manual_seed(SEED)

    def release(self):
        torch.cuda.empty_cache()

    def _prepared(self, function):
        return function

    def total(self, numbers):
        numbers, total = torch.from_numpy(numbers).to(self._device), self._prepared(lambda x: x.sum())
        return lambda: total(numbers).item()

    def total_from_host(self, numbers):
        return lambda: torch.from_numpy(numbers).to(self._device).sum().item()

    def dot(self, a, b):
        a, b = (torch.from_numpy(each).to(self._device) for each in (a, b))
        dot = self._prepared(lambda a, b: torch.dot(a, b))
        return lambda: dot(a, b).item()

    def _mean(self, total_of, count, factor):
        size = min(count, _TRIALS)
        total_of = self._prepared(total_of)

        def run():
            total = torch.zeros((), dtype=torch.float64, device=self._device)
            for _ in range(count // size):
                total += total_of(size)
            return factor * total.item() / count

        return run

    def pi(self, count):
        def hits(size):
            x, y = torch.rand(size, device=self._device), torch.rand(size, device=self._device)
            return (x * x + y * y < 1).sum()

        return self._mean(hits, count, 4)

    def european(self, count, terms):
        return self.asian(count, {**terms, "steps": 1})

    def asian(self, count, terms):
        (drift, spread), spot, strike, steps = (
            log_return(terms),
            terms["spot"],
            terms["strike"],
            terms["steps"],
        )

        def payoffs(size):
            level, levels = spot, 0
            for _ in range(steps):
                level = level * torch.exp(drift + spread * torch.randn(size, device=self._device))
                levels = levels + level
            return torch.relu(levels / steps - strike).sum()

        return self._mean(payoffs, count, discount(terms))


class CompiledPyTorch(PyTorch):
    def _prepared(self, function):
        return torch.compile(function, fullgraph=True, dynamic=False, mode="max-autotune-no-cudagraphs")

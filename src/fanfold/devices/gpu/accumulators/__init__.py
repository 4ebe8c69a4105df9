"""The IR's accumulators on a GPU: their code, written once for both dialects, and their tallies on the host.

No thread ever waits for another, except at a barrier. See `collector.py` for which serves what.
"""

from fanfold.devices.gpu.accumulators.collector import Collector, collectors_for
from fanfold.devices.gpu.accumulators.inner import inner_sink

__all__ = ["Collector", "collectors_for", "inner_sink"]

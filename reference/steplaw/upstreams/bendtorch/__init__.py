"""BendTorch's tape and its SGD step, with enough recording and backward for a small network."""

from steplaw.upstreams.bendtorch.nodes import Entry, Kind, Node
from steplaw.upstreams.bendtorch.sgd import Status, step
from steplaw.upstreams.bendtorch.tape import Tape

__all__ = ["Entry", "Kind", "Node", "Status", "Tape", "step"]

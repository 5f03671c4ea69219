"""The fidelity gate: no learning from start states that the model gets wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from agora.prowl.loops.curriculum import Curriculum, Start
from agora.prowl.loops.ranking import highest
from agora.prowl.loops.traces import Lesson, Trace

Drifts = Callable[[Sequence[Trace]], list[float]]
TRUSTED_ROUNDS = 3
"""A state that has passed is left alone for this long, so that audits reach further down."""


@dataclass(eq=False)
class Suspension:
    start: Start
    lesson: Lesson
    """The trajectory that the model failed on."""
    withheld: Trace
    """Other real play from the same state, only ever for deciding whether to reinstate it."""
    updates: int
    """The model's, when it was last tested on this state."""


@dataclass
class Gate:
    threshold: float
    capacity: int
    queue: list[Suspension] = field(default_factory=list)
    audits: int = 0
    suspensions: int = 0
    reinstatements: int = 0
    dropped: int = 0
    """States given up on, oldest first, because the queue was full."""

    def audit(self, curriculum: Curriculum, count: int, drifts: Drifts, now: int) -> list[Start]:
        """Test the states of highest priority. It takes out and returns those that fail."""
        if not curriculum.starts:
            return []
        ranked = highest(curriculum.priorities(now), len(curriculum.starts))
        starts = [curriculum.starts[place] for place in ranked]
        due = [s for s in starts if s.audited is None or now - s.audited >= TRUSTED_ROUNDS][:count]
        self.audits += len(due)
        failed = []
        for start, drift in zip(due, drifts([start.trace for start in due]), strict=True):
            if drift > self.threshold:
                curriculum.starts.remove(start)
                failed.append(start)
            else:
                start.audited = now
        return failed

    def suspend(self, suspension: Suspension) -> None:
        self.queue.append(suspension)
        self.suspensions += 1
        if len(self.queue) > self.capacity:
            del self.queue[0]
            self.dropped += 1

    def lessons(self) -> list[Lesson]:
        """All that a repair is given."""
        return [suspension.lesson for suspension in self.queue]

    def review(
        self, curriculum: Curriculum, count: int, drifts: Drifts, now: int, updates: int
    ) -> None:
        """Reinstate states whose withheld play a model repaired since their last test predicts."""
        due = sorted((s for s in self.queue if s.updates < updates), key=lambda s: s.updates)[
            :count
        ]
        for suspension, drift in zip(due, drifts([s.withheld for s in due]), strict=True):
            suspension.updates = updates
            if drift <= self.threshold:
                self.queue.remove(suspension)
                self.reinstatements += 1
                suspension.start.audited = now
                curriculum.add([suspension.start])

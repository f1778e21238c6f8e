"""Grows the Merkle tree again from the rows, and compares it with what was stored and signed."""

from collections.abc import Collection, Sequence

from holds.feed.checkpoints import Checkpoint
from holds.feed.merkle import Tree
from holds.feed.sealer import TILE_LEVEL
from holds.verify.faults import Fault
from holds.verify.runs import Checked


class SealCheck:
    """`kept` are checkpoints from outside the database. `trusted` is None if no public key is known."""

    def __init__(
        self, head: Checkpoint, kept: Sequence[Checkpoint], trusted: Collection[bytes] | None
    ) -> None:
        self._head, self._kept, self._trusted = head, kept, trusted
        self._tree = Tree()
        self._proven = 0  # Records that a checkpoint has vouched for.
        self._odd_node: str | None = None  # The records under the first stored node that is wrong.

    def start(self) -> Fault | None:
        for checkpoint in self._kept:
            if checkpoint.ledger != self._head.ledger:
                return Fault(f"the checkpoint is of ledger {checkpoint.ledger}, not of {self._head.ledger}")
            if checkpoint.size > self._head.size:
                return Fault(
                    f"the history was cut short: the checkpoint has {checkpoint.size:,} records,"
                    f" and the ledger has only {self._head.size:,}"
                )
            if checkpoint.signature and (objection := checkpoint.objection(self._trusted)):
                return Fault(f"the checkpoint that was given {objection}")
        return None

    def add(self, run: Checked) -> Fault | None:
        start, tree = self._tree.size, self._tree
        end = start + len(run.hashes)
        due = [each for each in (*run.checkpoints, *self._kept, self._head) if start < each.size <= end]
        for checkpoint in sorted(due, key=lambda each: each.size):
            self._grow(run, start, checkpoint.size)
            if checkpoint.root != tree.root:
                return self._rewritten(checkpoint)
            # Its key may since have leaked or been lost. The latest checkpoint vouches for these records too.
            if checkpoint.signature and (objection := checkpoint.objection(None)):
                return Fault(f"the checkpoint of {checkpoint.size:,} records {objection}")
            self._proven = checkpoint.size
        self._grow(run, start, end)
        return None

    def finish(self, edge: list[bytes]) -> Fault | None:
        if (
            self._trusted is not None
            and self._head.size
            and (objection := self._head.objection(self._trusted))
        ):
            return Fault(f"the latest checkpoint {objection}")
        if edge != self._tree.edge:
            return Fault("the edge of the Merkle tree in feed_head is not that of the records")
        if self._odd_node:
            return Fault(f"the stored Merkle tree is wrong above {self._odd_node}: run `holds rebuild`")
        return None

    def _grow(self, run: Checked, start: int, size: int) -> None:
        nodes = self._tree.extend(run.hashes[self._tree.size - start : size - start], TILE_LEVEL)
        if self._odd_node is None and (odd := [node for node in nodes if nodes[node] != run.nodes.get(node)]):
            level, index = odd[0]
            last = run.ids[(index + 1 << level) - 1 - start]
            self._odd_node = f"the {2**level} records that end with transaction {last}"

    def _rewritten(self, checkpoint: Checkpoint) -> Fault:
        if checkpoint in self._kept:
            return Fault(
                f"the history was rewritten: its first {checkpoint.size:,} records are not the checkpoint's"
            )
        where = self._odd_node or f"the records at positions {self._proven} to {checkpoint.size - 1}"
        return Fault(f"the checkpoint of {checkpoint.size:,} records does not match: look among {where}")

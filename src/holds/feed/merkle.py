"""The Merkle tree of RFC 9162, section 2.1, grown at its right edge."""

from collections.abc import Iterable, Mapping
from hashlib import sha256

Node = tuple[int, int]  # A complete subtree of 2**level leaves: its level, and its index in that level.


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\0" + leaf).digest()


def _join(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()


def _fold(smallest_first: Iterable[bytes]) -> bytes:
    root = b""
    for subtree in smallest_first:
        root = _join(subtree, root) if root else subtree
    return root or sha256().digest()


def subtrees(start: int, end: int) -> list[Node]:
    """The complete subtrees that make up a node of the tree, smallest first."""
    size = end - start
    return [(level, (end >> level) - 1) for level in range(size.bit_length()) if size >> level & 1]


class Tree:
    """Keeps only the complete subtrees that it is made of: one for each set bit of its size."""

    def __init__(self, size: int = 0, edge: Iterable[bytes] = ()) -> None:
        self.size = size
        self._edge = dict(zip((level for level, _ in subtrees(0, size)), edge, strict=True))

    @property
    def edge(self) -> list[bytes]:
        return [self._edge[level] for level in sorted(self._edge)]

    @property
    def root(self) -> bytes:
        return _fold(self.edge)

    def extend(self, hashes: list[bytes], from_level: int) -> dict[Node, bytes]:
        """Adds leaf hashes, and returns the subtrees that they complete at `from_level` and above."""
        completed: dict[Node, bytes] = {}
        level, index = 0, self.size
        self.size += len(hashes)
        while hashes:
            if level >= from_level:
                completed |= {(level, index + offset): hash for offset, hash in enumerate(hashes)}
            if index & 1:
                hashes = [self._edge.pop(level), *hashes]
            if len(hashes) & 1:
                self._edge[level] = hashes[-1]
            hashes = list(map(_join, hashes[::2], hashes[1::2]))
            level, index = level + 1, index >> 1
        return completed


def _siblings(position: int, size: int) -> list[tuple[int, int]]:
    """The ranges of leaves beside the way from a leaf up to the root."""
    ranges = []
    start, end = 0, size
    while end - start > 1:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        if position < middle:
            ranges.append((middle, end))
            end = middle
        else:
            ranges.append((start, middle))
            start = middle
    return ranges[::-1]


def path_nodes(position: int, size: int) -> list[Node]:
    """The subtrees that `path` needs."""
    return [node for sibling in _siblings(position, size) for node in subtrees(*sibling)]


def path(position: int, size: int, nodes: Mapping[Node, bytes]) -> list[bytes]:
    """The inclusion proof of a leaf."""
    return [_fold(nodes[node] for node in subtrees(*sibling)) for sibling in _siblings(position, size)]


def includes(root: bytes, size: int, position: int, hash: bytes, proof: list[bytes]) -> bool:
    siblings = _siblings(position, size)
    if not 0 <= position < size or len(proof) != len(siblings):
        return False
    for (start, _), sibling in zip(siblings, proof, strict=True):
        hash = _join(sibling, hash) if start < position else _join(hash, sibling)
    return hash == root

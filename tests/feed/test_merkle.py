"""The tree, against the recursive definitions of RFC 9162."""

import random
from hashlib import sha256

from holds.feed import merkle


def split(leaves):
    k = 1
    while k * 2 < len(leaves):
        k *= 2
    return k


def tree_hash(leaves):
    if len(leaves) < 2:
        return sha256(b"".join(b"\0" + leaf for leaf in leaves)).digest()
    k = split(leaves)
    return sha256(b"\1" + tree_hash(leaves[:k]) + tree_hash(leaves[k:])).digest()


def audit_path(m, leaves):
    if len(leaves) == 1:
        return []
    k = split(leaves)
    if m < k:
        return [*audit_path(m, leaves[:k]), tree_hash(leaves[k:])]
    return [*audit_path(m - k, leaves[k:]), tree_hash(leaves[:k])]


def test_the_root_does_not_depend_on_how_the_leaves_arrive():
    leaves, tree, steps = [b"%d" % n for n in range(300)], merkle.Tree(), random.Random(1)
    assert tree.root == tree_hash([])
    while tree.size < len(leaves):
        tree = merkle.Tree(tree.size, tree.edge)
        tree.extend([merkle.leaf_hash(leaf) for leaf in leaves[tree.size :][: steps.randrange(20)]], 6)
        assert tree.root == tree_hash(leaves[: tree.size])


def test_each_leaf_has_the_standard_path_and_it_proves_no_other():
    for size in range(1, 35):
        leaves, tree = [b"%d" % n for n in range(size)], merkle.Tree()
        hashes = list(map(merkle.leaf_hash, leaves))
        nodes = tree.extend(hashes, 0)
        for position, hash in enumerate(hashes):
            path = merkle.path(
                position, size, {node: nodes[node] for node in merkle.path_nodes(position, size)}
            )
            assert path == audit_path(position, leaves)
            assert merkle.includes(tree.root, size, position, hash, path)
            assert not merkle.includes(tree.root, size, position + 1, hash, path)
            assert not merkle.includes(tree.root, size, position, merkle.leaf_hash(b"other"), path)
            assert not merkle.includes(tree.root, size, position, hash, [*path, hash])

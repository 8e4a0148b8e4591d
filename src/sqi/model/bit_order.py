"""Sets as the bits of an integer, sorted by a key: which members of any set come first?"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any

_MOST_ENTRIES = 12  # of one node


@dataclass(eq=False, slots=True)
class BitOrder:
    """A B-tree whose entries know all bits below them. No bit may stand under two keys."""

    bits: int = 0
    _keys: list[Any] = field(default_factory=list)  # above the leaves, each child's lower bound
    _parts: list[int] = field(default_factory=list)
    _children: list["BitOrder"] = field(default_factory=list)  # none in a leaf

    def toggle(self, key: Any, bits: int) -> None:
        """Put the bits under the key, or take them away if they are there."""
        self._toggle(key, bits)
        if len(self._keys) > _MOST_ENTRIES:
            whole = BitOrder(self.bits, self._keys, self._parts, self._children)
            self._keys, self._parts, self._children = [whole._keys[0]], [whole.bits], [whole]
            self._split(0)

    def first_of(self, bits: int) -> int:
        """Those of the bits that have the lowest key among them."""
        node = self
        while True:
            at = 0
            for part in node._parts:
                if part & bits:
                    break
                at += 1
            else:
                return 0
            if not node._children:
                return part & bits
            node = node._children[at]

    def below(self, key: Any) -> int:
        return self._before(key, is_included=False)

    def above(self, key: Any) -> int:
        return self.bits ^ self._before(key, is_included=True)

    def _before(self, key: Any, *, is_included: bool) -> int:
        node, bits = self, 0
        while node._children:
            at = bisect_right(node._keys, key, 1) - 1
            node, bits = node._children[at], reduce(or_, node._parts[:at], bits)
        at = (bisect_right if is_included else bisect_left)(node._keys, key)
        return reduce(or_, node._parts[:at], bits)

    def _toggle(self, key: Any, bits: int) -> None:
        self.bits ^= bits
        keys, parts, children = self._keys, self._parts, self._children
        if children:
            at = bisect_right(keys, key, 1) - 1
            children[at]._toggle(key, bits)
        else:
            at = bisect_left(keys, key)
            if at == len(keys) or keys[at] != key:
                keys.insert(at, key)
                parts.insert(at, 0)
        parts[at] ^= bits
        if not parts[at]:
            del keys[at], parts[at], children[at : at + 1]
        elif children and len(children[at]._keys) > _MOST_ENTRIES:
            self._split(at)
        if len(children) == 1:  # or keys that keep growing would make the tree ever deeper
            (only,) = children
            self._keys, self._parts, self._children = only._keys, only._parts, only._children

    def _split(self, at: int) -> None:
        left, half = self._children[at], _MOST_ENTRIES // 2
        parts = left._parts[half:]
        right = BitOrder(reduce(or_, parts), left._keys[half:], parts, left._children[half:])
        del left._keys[half:], left._parts[half:], left._children[half:]
        left.bits ^= right.bits
        self._keys.insert(at + 1, right._keys[0])
        self._parts[at : at + 1] = left.bits, right.bits
        self._children.insert(at + 1, right)

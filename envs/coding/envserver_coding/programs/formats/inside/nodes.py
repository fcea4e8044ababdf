"""LeetCode's linked lists and trees, and the helpers by which DeepCoder's tests use them."""

from typing import Any


class ListNode:
    def __init__(self, val: Any = 0, next: Any = None) -> None:
        self.val = val
        self.next = next


class TreeNode:
    def __init__(self, val: Any = 0, left: Any = None, right: Any = None) -> None:
        self.val = val
        self.left = left
        self.right = right


def list_node(values: list[Any]) -> Any:
    head = None
    for value in reversed(values):
        head = ListNode(value, head)
    return head


def tree_node(values: list[Any]) -> Any:
    """The values come level by level, with None for a missing child."""
    nodes = [None if value is None else TreeNode(value) for value in values]
    children = iter(nodes[1:])
    for node in filter(None, nodes):
        node.left, node.right = next(children, None), next(children, None)
    return nodes[0] if nodes else None


def is_same_list(one: Any, other: Any) -> bool:
    while one is not None and other is not None and one.val == other.val:
        one, other = one.next, other.next
    return one is None and other is None


def is_same_tree(one: Any, other: Any) -> bool:
    if one is None or other is None:
        return one is other
    is_left_same = one.val == other.val and is_same_tree(one.left, other.left)
    return is_left_same and is_same_tree(one.right, other.right)

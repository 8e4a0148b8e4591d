"""How long to wait before trying again."""

_MAX_DOUBLINGS = 32  # far past any limit, and it keeps the power small


def backoff_s(earlier_failure_count: int, first_s: float, longest_s: float) -> float:
    """`first_s` after the first failure, and twice as long after each further one."""
    return max(first_s, min(first_s * 2.0 ** min(earlier_failure_count, _MAX_DOUBLINGS), longest_s))

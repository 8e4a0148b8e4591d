from random import Random

import pytest

from sqi.model.bit_order import BitOrder


@pytest.mark.parametrize("key_count", [1, 10, 2000])
def test_it_answers_as_a_sorted_list_would(key_count):
    random, order, keys = Random(key_count), BitOrder(), {}

    def bits_where(is_wanted):
        return sum(bit for bit, key in keys.items() if is_wanted(key))

    for turn in range(3000):
        # It fills, and then it empties.
        bit = 1 << random.randrange(400) if turn < 2500 or not keys else random.choice([*keys])
        if bit in keys:
            order.toggle(keys.pop(bit), bit)
        else:
            order.toggle(keys.setdefault(bit, random.randrange(key_count)), bit)
        if turn % 10 == 0:
            key, some = random.randrange(key_count), 1 << random.randrange(400) | 0b11111
            assert order.below(key) == bits_where(key.__gt__)
            assert order.above(key) == bits_where(key.__lt__)
            first = min((it for bit, it in keys.items() if bit & some), default=-1)
            assert order.first_of(some) == some & bits_where(first.__eq__)

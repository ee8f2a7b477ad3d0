"""The first test leaves room in pymalloc's arenas, and the probe does not sample what fills that room again."""

KEPT = []


def test_make_room():
    assert len([str(number) for number in range(1_500_000)])
    for number in range(2_000_000):
        str(number)


def test_fill_it():
    KEPT.append([str(number) for number in range(1_000_000)])  # the small objects

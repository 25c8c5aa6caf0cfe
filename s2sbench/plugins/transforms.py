"""The built-in source transforms: functions from one unpadded list of ids to another."""


def forward(ids: list[int]) -> list[int]:
    """Leaves the source as it is."""
    return ids


def reverse(ids: list[int]) -> list[int]:
    """Reverses the source, which brings its first words close to the target's."""
    return ids[::-1]

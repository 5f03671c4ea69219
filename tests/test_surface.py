"""A program written against a release keeps working in every later one."""

import re

from tests.released.surface import RECORDED, surface


def test_nothing_public_goes_or_comes_unnoticed():
    recorded, present = set(RECORDED.read_text().splitlines()), surface()
    optional = {re.sub(r" = .*\)$", ")", line) for line in present}  # A default breaks no call.
    assert not recorded - present - optional, "programs may rely on these: keep them"
    assert not present - recorded, "if these are to be public: python -m tests.released.surface"

import time

import pytest

from agora.cli.output import working


def test_a_ctrl_c_that_lands_in_a_finaliser_still_interrupts():
    class Unlucky:
        def __del__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), working():
        Unlucky()
        for _ in range(1000):
            time.sleep(0.01)

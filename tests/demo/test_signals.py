import subprocess
import sys

import pytest

SIGNAL_INSIDE_A_FINALIZER = """
import signal, time
from triton_obs.demo.signals import exit_on_signals

class Garbage:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

exit_on_signals()
try:
    Garbage()
    time.sleep(30)
finally:
    signal.raise_signal(signal.SIGTERM)
    print("cleaned up")
"""


@pytest.mark.slow
def test_a_signal_is_not_lost_in_a_finalizer_and_a_second_one_spares_the_clean_up():
    result = subprocess.run([sys.executable, "-c", SIGNAL_INSIDE_A_FINALIZER], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (143, "cleaned up\n", "")

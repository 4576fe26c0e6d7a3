"""The second tier of tests: long seed ranges and live servers, which SPRIX_TEST_FULL=1 turns on."""

import os
import unittest

IS_FULL = os.environ.get("SPRIX_TEST_FULL") == "1"

second_tier = unittest.skipUnless(IS_FULL, "slow; set SPRIX_TEST_FULL=1")


def sized(quick, full):
    return full if IS_FULL else quick

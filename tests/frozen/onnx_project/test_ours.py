from runtime import ours

import difftest

test_ours = difftest.suite(ours, max_cases=30, seed=0)

"""Kernels compile whether or not numba has a cache directory."""

import os
import subprocess
import sys


def test_kernels_run_without_a_writable_cache_directory(shop):
    # With only this locator and no NUMBA_CACHE_DIR, numba finds no directory, even as root.
    environment = os.environ | {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": "",
    }
    program = (
        "import featureproof, pandas;"
        "from featureproof.transforms.kinds.registry import load_all_kinds; load_all_kinds();"
        "print(featureproof.load().features(pandas.DataFrame({'customer_id': [3], 'as_of': '2024-03-01'}))"
        ".habit_count_28d[0])"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=shop.directory, env=environment, capture_output=True, text=True
    )

    orders = shop.orders.query("customer_id == 3 and '2024-02-02' <= ordered_at < '2024-03-01'")
    assert (result.stderr, float(result.stdout)) == ("", len(orders))

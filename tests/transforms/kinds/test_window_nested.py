"""Window statistics that compare values treat a nested column as its JSON text."""

import pandas as pd


def test_distinct_counts_equal_lists_once(shop):
    shop.orders["tags"] = [["a"] if index % 2 else ["a", "b"] for index in shop.orders.index]
    shop.config["features"]["tags"] = {
        "kind": "window",
        "of": "orders.tags",
        "stats": "distinct",
        "over": "all",
    }
    shop.write_files()
    rows = pd.DataFrame({"customer_id": range(40), "as_of": "2024-02-01"})

    actual = shop.load_project().features(rows).tags_distinct_all

    orders = shop.orders[shop.orders.ordered_at < "2024-02-01"]
    expected = orders.tags.map(len).groupby(orders.customer_id).nunique().reindex(range(40), fill_value=0)
    assert actual.tolist() == expected.tolist()

# A household has just bought a product. Will it buy that product again within 28 days?
version: 1
name: retail
timezone: America/New_York
schedule: "0 2 * * *"

tables:
  lines:
    path: data/lines.parquet
    timezone: UTC
    happened_at: bought_at
    delay: 0s
    checks: {paid: {min: 0}, quantity: {min: 0}}
  products: {path: data/products.parquet, key: product_id, static: true}
  households: {path: data/households.parquet, key: household_id, static: true}
  # A planted mistake. We derived this summary from the whole year, and declare it static as someone in a
  # hurry would. In a warehouse it is overwritten every day, so its past values are not these.
  last_bought: {path: data/last_bought.parquet, key: [household_id, product_id], static: true, timezone: UTC}

question:
  entity: [household_id, product_id]
  rows: {table: lines, after_each: 1d}
  label: {event_in: lines, within: 28d}

features:
  quantity: {kind: window, of: lines.quantity, stats: sum, over: 1d}
  paid: {kind: window, of: lines.paid, stats: sum, over: 1d}
  discount: {kind: window, of: lines.discount, stats: sum, over: 1d}
  weekday: {kind: date_parts, of: as_of, parts: weekday}
  trips: {kind: window, of: lines.basket_id, by: household_id, stats: distinct, over: 28d}
  size: {kind: text_shape, of: products.package_size}
  household_rate: {kind: target_encode, of: row.household_id, smoothing: 20}

selection:
  - {kind: correlation, above: 0.98}

candidates:
  # Should win: people repeat themselves.
  purchases: {kind: window, of: lines, stats: [count, since_last, mean_gap], over: [56d, all]}
  # Should win too: milk is bought again, and a frying pan is not.
  product_rate:
    kind: target_encode
    of: [products.department, products.product_category, products.product_type, row.product_id]
    smoothing: 20
  # Should not help: what a household buys says more than who it is.
  demographics:
    group:
      age: {kind: lookup, of: households.age}
      income: {kind: lookup, of: households.income}
      household_size: {kind: lookup, of: households.household_size}
  # Looks superb, because it has seen the future.
  days_since_last_bought: {kind: elapsed, of: last_bought.last_bought_at}

# To keep the demo short, each fit learns from a stable sample of the rows, and refits are four weeks apart.
model: {kind: lightgbm, max_rows: 60000, refit_every: 28d}

# The default here would be `shadow`, which needs fewer rows. `split` randomizes households between the
# champion and one arm for each candidate.
experiment:
  design: split
  unit: household_id

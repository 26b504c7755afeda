version: 1
name: renewals
timezone: Europe/London
schedule: "30 3 * * mon-fri"

tables:
  orders:
    path: data/orders/*.parquet
    key: order_id
    happened_at: ordered_at
    known_at: loaded_at
    deleted: is_void
    columns: {net: amount - discount}
    where: "channel <> 'test'"
    timezone: UTC
    checks: {amount: {min: 0}}
    stale_after: 2d
  tickets: {path: data/tickets.csv, happened_at: opened_at, delay: 12h}
  customers: {path: data/customers.csv, key: customer_id, known_at: updated_at}
  plans: {path: data/plans.csv, key: plan_id, static: true, null_marks: [unknown, -999]}
  crm: {path: data/crm.csv, key: customer_id, overwritten: true}

question:
  entity: customer_id
  rows: {table: orders, every: 7d, since: 2025-01-06, active_within: 180d}
  label: {no_event_in: orders, within: 30d, settles_after: 2d}
  metric: log_loss

inputs:
  refunds: {kind: window, of: orders, stats: [count], over: [30d], where: "status = 'refunded'"}

features:
  purchases: {kind: window, of: orders, stats: [count], over: [7d, 30d, all]}
  spend: {kind: window, of: orders.amount, stats: [sum, mean], over: 30d}
  city: {kind: lookup, of: customers.city, max_age: 365d}
  price: {kind: lookup, of: plans.price, by: {plan_id: customers.plan_id}}
  tenure: {kind: elapsed, of: customers.signed_up_at}
  today: {kind: date_parts, of: as_of, parts: [weekday, is_month_end]}
  city_rate: {kind: target_encode, of: customers.city, smoothing: 20}

selection:
  - {kind: correlation, above: 0.98}

model: {}

candidates:
  income_withheld: {kind: missing, of: customers.income}
  refunding:
    group:
      refund_share: {kind: expression, of: refunds_count_30d / purchases_count_30d}
      owner: {kind: lookup, of: crm.owner}
  no_calendar: {drop: today}
  town: {kind: lookup, of: customers.town, replaces: city, reviewed: set at sign-up}

experiment:
  design: split
  unit: customer_id
  share: 0.5
  min_duration: 7d
  max_duration: 28d
  alpha: 0.05
  metric: {of: orders.amount, stat: sum, within: 30d, better: higher, cap: p99}
  guardrails: {complaints: {of: tickets, stat: count, within: 30d, better: lower, tolerate: 0.01}}

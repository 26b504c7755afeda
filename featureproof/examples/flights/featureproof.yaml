# An hour before a flight is due to leave New York: will it be over 15 minutes late, or cancelled?
version: 1
name: flights
timezone: America/New_York
schedule: "0 2 * * *"

# Each fact sits in a table that says when it became known.
tables:
  flights:
    path: data/flights.parquet
    key: flight_id
    happened_at: scheduled_at
    known_at: published_at
    columns:
      late: coalesce(dep_delay > 15, true)   # a cancelled flight has no delay
      hour: hour(scheduled_at)
  departures: {path: data/departures.parquet, happened_at: departed_at, delay: 0s}
  arrivals: {path: data/arrivals.parquet, happened_at: arrived_at, delay: 0s}
  weather:
    path: data/weather.parquet
    key: origin
    happened_at: observed_at
    delay: 1h
    stale_after: 2d
    checks: {wind_speed: {min: 0, max: 150, mostly: 0.999}}

question:
  entity: flight_id
  rows: {table: flights, as_of: asked_at}
  label: {column: late, known_at: outcome_at}

inputs:
  # Flights that were due in the last hours, and those of them that have left or been given up.
  due: {kind: window, of: flights, by: origin, stats: count, over: 3h}
  settled: {kind: window, of: flights.late, by: origin, stats: count, over: 3h}
  carrier_due: {kind: window, of: flights, by: [origin, carrier], stats: count, over: 3h}
  carrier_settled: {kind: window, of: flights.late, by: [origin, carrier], stats: count, over: 3h}
  route_due: {kind: window, of: flights, by: [carrier, dest], stats: count, over: 12h}
  route_settled: {kind: window, of: flights.late, by: [carrier, dest], stats: count, over: 12h}

features:
  carrier: {kind: column, of: row.carrier}
  origin: {kind: column, of: row.origin}
  distance: {kind: column, of: row.distance}
  scheduled: {kind: date_parts, of: row.scheduled_at, parts: [hour, weekday]}
  route_rate: {kind: target_encode, of: [row.carrier, row.dest], smoothing: 50}
  this_flight: {kind: window, of: flights.late, by: [carrier, flight], stats: mean, over: [7d, 56d]}

candidates:
  # Should win: delays breed delays.
  conditions:
    group:
      airport: {kind: window, of: departures.dep_delay, by: origin, stats: mean, over: [1h, 6h]}
      airline: {kind: window, of: departures.dep_delay, by: carrier, stats: mean, over: [2h, 24h]}
      terminal: {kind: window, of: flights.late, by: [origin, carrier], stats: mean, over: [4h, 7d]}
      this_hour: {kind: window, of: flights.late, by: [carrier, origin, hour], stats: mean, over: [7d, 56d]}
      route: {kind: window, of: flights.late, by: [carrier, dest], stats: mean, over: [1d, 14d]}
      bound_there: {kind: window, of: flights.late, by: dest, stats: mean, over: 12h}
      landed_there: {kind: window, of: arrivals.arr_delay, by: dest, stats: mean, over: 6h}
      backlog: {kind: expression, of: "1 - settled_count_3h / due_count_3h"}
      carrier_backlog: {kind: expression, of: "carrier_due_count_3h - carrier_settled_count_3h"}
      route_backlog: {kind: expression, of: "route_due_count_12h - route_settled_count_12h"}
      last_on_route: {kind: window, of: departures.dep_delay, by: [carrier, origin, dest], stats: last, over: 12h}
      airline_landed: {kind: window, of: arrivals.arr_delay, by: carrier, stats: mean, over: 3h}
      visibility: {kind: lookup, of: weather.visib, max_age: 3h}
      rain: {kind: lookup, of: weather.precip, max_age: 3h}
      humidity: {kind: lookup, of: weather.humid, max_age: 3h}
      wind: {kind: lookup, of: weather.wind_speed, max_age: 3h}
      no_pressure: {kind: missing, of: weather.pressure}   # the reading is often absent in bad weather
  # Should not help.
  gusts_unreported: {kind: missing, of: weather.wind_gust}
  # A real leak: the tail number was blanked afterwards, for flights that were cancelled.
  no_aircraft: {kind: missing, of: row.tailnum}

# To keep the demo short, each fit learns from a stable sample of the rows, and refits are four weeks apart.
model: {kind: lightgbm, max_rows: 60000, refit_every: 28d}

experiment:
  design: shadow

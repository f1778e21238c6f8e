-- What the console's charts are drawn from. None of it is the record: it may be emptied at any time.

-- Requests of all nodes, by the minute and by the hour.
CREATE TABLE traffic (
    started_at timestamptz NOT NULL,
    requests   bigint NOT NULL,
    span_s     integer NOT NULL,
    bucket     smallint NOT NULL,  -- How long they took: a place in holds.metrics.meter.BOUNDS_S.
    source     text COLLATE "C" NOT NULL,
    operation  text COLLATE "C" NOT NULL,
    result     text COLLATE "C" NOT NULL,
    PRIMARY KEY (span_s, started_at, source, operation, result, bucket)
) WITH (fillfactor = 70);

-- The last value that a gauge had in each minute and hour.
CREATE TABLE reading (
    started_at timestamptz NOT NULL,
    value      double precision NOT NULL,
    span_s     integer NOT NULL,
    name       text COLLATE "C" NOT NULL,
    label      text COLLATE "C" NOT NULL,
    PRIMARY KEY (span_s, started_at, name, label)
) WITH (fillfactor = 70);

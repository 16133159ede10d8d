-- Intensity against retention time. core/traces.py says what a trace is.

CREATE OR REPLACE MACRO _frames(names_, level_, rt_, polarity_) AS TABLE
FROM frames
WHERE _is_named(run, names_) AND (level_ IS NULL OR ms_level = level_::INTEGER)
  AND _overlaps(rt, rt, rt_) AND skipped IS NOT TRUE AND (polarity_ IS NULL OR polarity = polarity_);

CREATE OR REPLACE MACRO _points_within(names_, level_, mz_, mobility_) AS TABLE
FROM _points(names_, mobility_ IS NOT NULL)
WHERE (level_ IS NULL OR ms_level = level_::INTEGER)
  AND _overlaps(mz, mz, mz_) AND _overlaps(mobility, mobility, mobility_);

-- The points in each run's window, and their distance from its centre. The first filter is the
-- widest window of any run, since only a constant lets the scan skip tiles.
CREATE OR REPLACE MACRO _ion_points(names_, level_, ion_, mobility_) AS TABLE
SELECT *, abs(mz - ion_['centre']) AS distance
FROM _points_within(names_, level_, if(_has_unit_runs(), ion_['on_quadrupole'], ion_['on_tof']), mobility_)
WHERE NOT _has_unit_runs() OR _is_unit_run(run, names_) OR _overlaps(mz, mz, ion_['on_tof']);

-- Whether a frame without a point in the window looked there.
CREATE OR REPLACE MACRO _covers(run_, names_, scan_type_, lower_, upper_, ion_) AS
NOT _is_targeted(scan_type_)
AND coalesce(_overlaps(lower_, upper_, if(_is_unit_run(run_, names_), ion_['on_quadrupole'], ion_['on_tof'])), true);

-- Whether only the nearest channel counts, instead of all points in the window.
CREATE OR REPLACE MACRO _takes_channel(scan_type_, ion_) AS ion_['is_default'] AND _is_targeted(scan_type_);

-- A row for each MS1 frame. The join tells the scan which frames matter, so a time range skips tiles.
CREATE OR REPLACE MACRO _ms1_trace(names_, level_, rt_, polarity_, ion_, mobility_) AS TABLE
WITH chosen AS MATERIALIZED (
    SELECT run, frame, rt, {frame_keys}, mz_lower, mz_upper, x, y, spot, region, stage_x, stage_y
    FROM _frames(names_, 1, rt_, polarity_) WHERE level_::INTEGER IS DISTINCT FROM 2
), signal AS (
    SELECT run, frame, sum(intensity) AS total, min(distance) AS nearest,
           arg_min(intensity, distance) AS in_channel
    FROM _ion_points(names_, 1, ion_, mobility_)
    WHERE level_::INTEGER IS DISTINCT FROM 2 AND (rt_ IS NULL OR frame IN (SELECT frame FROM chosen))
    GROUP BY run, frame
), channels AS (
    SELECT run, polarity, scan_type, min(nearest) AS best
    FROM chosen JOIN signal USING (run, frame) WHERE _takes_channel(scan_type, ion_) GROUP BY ALL
)
SELECT c.*, coalesce(if(best IS NULL, total, in_channel), 0) AS intensity
FROM chosen c LEFT JOIN signal USING (run, frame)
LEFT JOIN channels n
    ON n.run = c.run AND n.scan_type = c.scan_type AND n.polarity IS NOT DISTINCT FROM c.polarity
WHERE (total IS NOT NULL OR _covers(c.run, names_, c.scan_type, mz_lower, mz_upper, ion_))
  AND (best IS NULL OR nearest <= best + {channel_jitter});

CREATE OR REPLACE MACRO _ms1_xic(names_, rt_, polarity_, ion_, mobility_, problem_) AS TABLE
SELECT run, frame, rt, polarity, intensity, scan_type, representation
FROM _ms1_trace(names_, 1, rt_, polarity_, ion_, mobility_)
UNION ALL BY NAME FROM _checked(names_, mobility_ IS NOT NULL, problem_)
ORDER BY run, {frame_keys}, rt, frame;

CREATE OR REPLACE MACRO _xic(names_, level_, rt_, polarity_, ion_, mobility_, problem_) AS TABLE
FROM (
    SELECT run, frame, rt, polarity, intensity, scan_type, representation
    FROM _ms1_trace(names_, level_, rt_, polarity_, ion_, mobility_)
    UNION ALL BY NAME
    SELECT run, frame, rt, {frame_keys}, intensity, {isolation_keys}
    FROM _ms2_trace(names_, level_, rt_, polarity_, NULL::DOUBLE, ion_, mobility_)
    UNION ALL BY NAME FROM _checked(names_, mobility_ IS NOT NULL, problem_)
) ORDER BY run, {frame_keys}, {isolation_order}, rt, frame;

CREATE OR REPLACE MACRO xic(
    mz, ppm := NULL, da := NULL, run := NULL, rt := NULL, mobility := NULL, ms_level := 1,
    polarity := NULL
) AS TABLE
FROM _xic(
    _run_names(run), ms_level, _range(rt), polarity::VARCHAR, _ion(mz, ppm, da), _range(mobility),
    _xic_problem(mz, ppm, da, ms_level, rt, mobility, polarity)
);

-- A row for each frame. One that has a single selection is labelled with its isolation.
CREATE OR REPLACE MACRO _overview(
    names_, level_, rt_, polarity_, base_peak_, instrument_, problem_
) AS TABLE
WITH chosen AS MATERIALIZED (
    SELECT run, frame, rt, {frame_keys}, scan_method, window_group,
           if(base_peak_, base_peak_intensity, tic) AS recorded
    FROM _frames(names_, level_, rt_, polarity_)
), signal AS (
    SELECT run, frame, if(base_peak_, max(intensity), sum(intensity)) AS measured
    FROM _points_within(names_, level_, NULL::DOUBLE[], NULL::DOUBLE[])
    WHERE NOT instrument_ AND (rt_ IS NULL OR frame IN (SELECT frame FROM chosen))
    GROUP BY run, frame
), isolated AS (
    SELECT run, frame, any_value(isolation_mz) AS isolation_mz,
           any_value(collision_energy) AS collision_energy
    FROM selections WHERE level_::INTEGER IS DISTINCT FROM 1 AND _is_named(run, names_)
    GROUP BY run, frame HAVING count(*) = 1
)
SELECT run, frame, rt, polarity, if(instrument_, recorded, coalesce(measured, 0)) AS intensity,
       scan_type, if(instrument_, NULL, representation) AS representation, scan_method,
       window_group, if(scan_type LIKE '%pasef', NULL, isolation_mz) AS isolation_mz,
       if(scan_type LIKE '%pasef', NULL, collision_energy) AS collision_energy
FROM chosen LEFT JOIN signal USING (run, frame) LEFT JOIN isolated USING (run, frame)
UNION ALL BY NAME FROM _checked(names_, false, problem_)
ORDER BY run, {frame_keys}, rt, frame;

CREATE OR REPLACE MACRO _overview_problem(level_, rt_, polarity_, instrument_) AS
coalesce(_level_problem(level_), _range_problem('rt', rt_), _polarity_problem(polarity_),
         if(instrument_ IS NULL, 'instrument is NULL. Give true or false.', NULL));

CREATE OR REPLACE MACRO tic(
    run := NULL, rt := NULL, ms_level := 1, instrument := false, polarity := NULL
) AS TABLE
FROM _overview(_run_names(run), ms_level, _range(rt), polarity::VARCHAR, false, instrument,
               _overview_problem(ms_level, rt, polarity, instrument));

CREATE OR REPLACE MACRO bpc(
    run := NULL, rt := NULL, ms_level := 1, instrument := false, polarity := NULL
) AS TABLE
FROM _overview(_run_names(run), ms_level, _range(rt), polarity::VARCHAR, true, instrument,
               _overview_problem(ms_level, rt, polarity, instrument));

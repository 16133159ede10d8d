-- Intensity against retention time.

CREATE OR REPLACE MACRO _frames(names_, level_, rt_) AS TABLE
FROM frames
WHERE _is_named(run, names_) AND (level_ IS NULL OR ms_level = level_::INTEGER)
  AND _overlaps(rt, rt, rt_) AND skipped IS NOT TRUE;

CREATE OR REPLACE MACRO _points_within(names_, level_, mz_, mobility_) AS TABLE
FROM _points(names_, mobility_ IS NOT NULL)
WHERE (level_ IS NULL OR ms_level = level_::INTEGER)
  AND _overlaps(mz, mz, mz_) AND _overlaps(mobility, mobility, mobility_);

-- Whether a frame without a point in the window looked there.
CREATE OR REPLACE MACRO _covers(scan_type_, lower_, upper_, mz_) AS
NOT _is_targeted(scan_type_) AND coalesce(_overlaps(lower_, upper_, mz_), true);

-- The join tells the scan which frames matter, so a time range skips row groups too.
CREATE OR REPLACE MACRO _trace(names_, level_, rt_, mz_, mobility_) AS TABLE
WITH chosen AS MATERIALIZED (
    SELECT run, frame, rt, {trace_keys}, mz_lower, mz_upper,
           scan_method, x, y, spot, region
    FROM _frames(names_, level_, rt_)
), signal AS (
    SELECT run, frame, sum(intensity) AS total, max(intensity) AS highest
    FROM _points_within(names_, level_, mz_, mobility_)
    WHERE rt_ IS NULL OR frame IN (SELECT frame FROM chosen)
    GROUP BY run, frame
)
SELECT chosen.*, coalesce(total, 0) AS total, coalesce(highest, 0) AS highest
FROM chosen LEFT JOIN signal USING (run, frame)
WHERE total IS NOT NULL OR mz_ IS NULL OR _covers(scan_type, mz_lower, mz_upper, mz_);

CREATE OR REPLACE MACRO _xic(names_, level_, rt_, mz_, mobility_, problem_) AS TABLE
SELECT run, frame, rt, polarity, total AS intensity, scan_type, representation
FROM _trace(names_, level_, rt_, mz_, mobility_)
UNION ALL BY NAME FROM _checked(names_, mobility_ IS NOT NULL, problem_)
ORDER BY run, {trace_keys}, rt, frame;

CREATE OR REPLACE MACRO xic(
    mz, ppm := NULL, da := NULL, run := NULL, rt := NULL, mobility := NULL, ms_level := 1
) AS TABLE
FROM _xic(
    _run_names(run), ms_level, _range(rt), _mz_window(mz, ppm, da), _range(mobility),
    _xic_problem(mz, ppm, da, ms_level, rt, mobility)
);

CREATE OR REPLACE MACRO _overview(names_, level_, rt_, base_peak_, instrument_, problem_) AS TABLE
SELECT run, frame, rt, polarity, if(base_peak_, highest, total) AS intensity, scan_type,
       representation, scan_method
FROM _trace(names_, level_, rt_, NULL::DOUBLE[], NULL::DOUBLE[]) WHERE NOT instrument_
UNION ALL
SELECT run, frame, rt, polarity, if(base_peak_, base_peak_intensity, tic), scan_type, NULL,
       scan_method
FROM _frames(names_, level_, rt_) WHERE instrument_
UNION ALL BY NAME FROM _checked(names_, false, problem_)
ORDER BY run, {trace_keys}, rt, frame;

CREATE OR REPLACE MACRO _overview_problem(level_, rt_, instrument_) AS
coalesce(_level_problem(level_), _range_problem('rt', rt_),
         if(instrument_ IS NULL, 'instrument is NULL. Give true or false.', NULL));

CREATE OR REPLACE MACRO tic(run := NULL, rt := NULL, ms_level := 1, instrument := false) AS TABLE
FROM _overview(_run_names(run), ms_level, _range(rt), false, instrument,
               _overview_problem(ms_level, rt, instrument));

CREATE OR REPLACE MACRO bpc(run := NULL, rt := NULL, ms_level := 1, instrument := false) AS TABLE
FROM _overview(_run_names(run), ms_level, _range(rt), true, instrument,
               _overview_problem(ms_level, rt, instrument));

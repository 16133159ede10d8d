-- A fragment's intensity in the scans that isolated its precursor.

-- Only `windows` has the window of each scan in diagonal PASEF. A quadrupole that states no width
-- has unit resolution, 0.7 wide. An all-ions frame lets every precursor through.
CREATE OR REPLACE MACRO _isolating(names_, rt_, precursor_, mobility_) AS TABLE
WITH chosen AS MATERIALIZED (
    SELECT run, frame, rt, {trace_keys}, mz_lower, mz_upper, window_group,
           peak_file
    FROM _frames(names_, 2, rt_)
)
SELECT chosen.*, w.scan_begin, w.scan_end, w.isolation_mz, w.collision_energy
FROM chosen JOIN (
    FROM windows
    WHERE _is_named(run, names_) AND precursor_ BETWEEN mz_lower AND mz_upper
      AND _overlaps(mobility_lower, mobility_upper, mobility_)
) w USING (run, window_group)
UNION ALL
SELECT chosen.*, coalesce(s.scan_begin, 0), coalesce(s.scan_end, 2147483647), s.isolation_mz,
       s.collision_energy
FROM chosen JOIN (
    FROM selections ANTI JOIN (
        SELECT run, spectrum FROM spectra
        WHERE _is_named(run, names_) AND NOT _overlaps(mobility_lower, mobility_upper, mobility_)
    ) USING (run, spectrum)
    WHERE _is_named(run, names_)
      AND abs(isolation_mz - precursor_) <= coalesce(isolation_width, 0.7) / 2
) s USING (run, frame)
WHERE scan_type IN ('product_ion', 'mrm', 'dda_pasef', 'prm_pasef')
UNION ALL
SELECT *, 0, 2147483647, NULL, NULL FROM chosen WHERE scan_type = 'all_ions';

-- The join on `filename` reaches the scan, which then opens only those window groups' files.
CREATE OR REPLACE MACRO _fragment_xic(names_, rt_, precursor_, mz_, mobility_, problem_) AS TABLE
WITH isolating AS MATERIALIZED (FROM _isolating(names_, rt_, precursor_, mobility_)),
signal AS (
    SELECT run, frame, sum(intensity) AS total
    FROM (
        FROM _points_within(names_, 2, mz_, mobility_)
        WHERE filename IN (SELECT filename FROM _peak_files SEMI JOIN isolating USING (run, peak_file))
    ) p SEMI JOIN isolating i ON p.run = i.run AND p.frame = i.frame
        AND coalesce(p.scan, 0) >= i.scan_begin AND coalesce(p.scan, 0) < i.scan_end
    GROUP BY run, frame
)
SELECT run, frame, rt, polarity, coalesce(total, 0) AS intensity, scan_type, representation,
       window_group, median(isolation_mz) AS isolation_mz,
       median(collision_energy) AS collision_energy
FROM isolating LEFT JOIN signal USING (run, frame)
WHERE total IS NOT NULL OR _covers(scan_type, mz_lower, mz_upper, mz_)
GROUP BY ALL
UNION ALL BY NAME FROM _checked(names_, mobility_ IS NOT NULL, problem_)
ORDER BY run, {trace_keys}, window_group, rt, frame;

CREATE OR REPLACE MACRO fragment_xic(
    precursor, mz, ppm := NULL, da := NULL, run := NULL, rt := NULL, mobility := NULL
) AS TABLE
FROM _fragment_xic(
    _run_names(run), _range(rt), precursor::DOUBLE, _mz_window(mz, ppm, da), _range(mobility),
    coalesce(_size_problem('precursor', precursor), _xic_problem(mz, ppm, da, 2, rt, mobility))
);

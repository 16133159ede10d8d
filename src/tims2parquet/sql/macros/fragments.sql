-- A fragment's intensity in each selection of MS level 2, or in those that isolated its precursor.

-- The scan ranges of each selection that count. Diagonal PASEF has one selection for a frame, and
-- only `windows` tells which of its scans let the precursor through.
CREATE OR REPLACE MACRO _isolating(names_, level_, rt_, polarity_, precursor_, mobility_) AS TABLE
WITH selected AS MATERIALIZED (
    SELECT run, frame, spectrum, rt, {frame_keys}, mz_lower, mz_upper, peak_file,
           x, y, spot, region, stage_x, stage_y,
           coalesce(scan_begin, 0) AS scan_begin, coalesce(scan_end, 2147483647) AS scan_end,
           window_group, isolation_mz, collision_energy, window_number, target,
           {masked_scan_method} AS scan_method,
           precursor_ IS NOT NULL AND scan_type = 'dia_pasef' AND window_number IS NULL AS is_diagonal
    FROM _frames(names_, 2, rt_, polarity_)
    JOIN (FROM selections WHERE _is_named(run, names_)) s USING (run, frame)
    JOIN (
        SELECT run, spectrum, window_number, target FROM spectra
        WHERE _is_named(run, names_) AND ms_level = 2
          AND coalesce(_overlaps(mobility_lower, mobility_upper, mobility_), true)
    ) USING (run, spectrum)
    WHERE level_::INTEGER IS DISTINCT FROM 1
      AND (precursor_ IS NULL OR scan_type = '{all_ions}'
           OR abs(isolation_mz - precursor_) <= coalesce(isolation_width, {unit_isolation}) / 2)
)
FROM selected WHERE is_diagonal IS NOT TRUE
UNION ALL
SELECT s.* REPLACE (w.scan_begin AS scan_begin, w.scan_end AS scan_end)
FROM selected s JOIN (
    FROM windows
    WHERE _is_named(run, names_) AND precursor_ BETWEEN mz_lower AND mz_upper
      AND _overlaps(mobility_lower, mobility_upper, mobility_)
) w USING (run, window_group)
WHERE is_diagonal;

-- The join on `filename` reaches the scan, which then opens only those window groups' files.
CREATE OR REPLACE MACRO _ms2_trace(names_, level_, rt_, polarity_, precursor_, ion_, mobility_) AS TABLE
WITH isolating AS MATERIALIZED (FROM _isolating(names_, level_, rt_, polarity_, precursor_, mobility_)),
signal AS (
    SELECT p.run, p.frame, i.spectrum, sum(intensity) AS total, min(distance) AS nearest,
           arg_min(intensity, distance) AS in_channel
    FROM (
        FROM _ion_points(names_, 2, ion_, mobility_)
        WHERE level_::INTEGER IS DISTINCT FROM 1
          AND filename IN (SELECT filename FROM _peak_files SEMI JOIN isolating USING (run, peak_file))
    ) p JOIN isolating i ON p.run = i.run AND p.frame = i.frame
        AND coalesce(p.scan, 0) >= i.scan_begin AND coalesce(p.scan, 0) < i.scan_end
    GROUP BY ALL
)
SELECT * EXCLUDE (total, nearest, in_channel),
       coalesce(if(_takes_channel(scan_type, ion_), in_channel, total), 0) AS intensity
FROM (SELECT DISTINCT * EXCLUDE (scan_begin, scan_end) FROM isolating)
LEFT JOIN signal USING (run, frame, spectrum)
WHERE total IS NOT NULL OR _covers(run, names_, scan_type, mz_lower, mz_upper, ion_)
QUALIFY NOT _takes_channel(scan_type, ion_) OR nearest <= {channel_jitter} + min(nearest) OVER (
    PARTITION BY run, polarity, scan_type, isolation_mz
);

CREATE OR REPLACE MACRO _fragment_xic(
    names_, rt_, polarity_, precursor_, ion_, mobility_, problem_
) AS TABLE
FROM (
    SELECT run, frame, rt, polarity, intensity, scan_type, representation, {isolation_keys}
    FROM _ms2_trace(names_, 2, rt_, polarity_, precursor_, ion_, mobility_)
    UNION ALL BY NAME FROM _checked(names_, mobility_ IS NOT NULL, problem_)
) ORDER BY run, {frame_keys}, {isolation_order}, rt, frame;

CREATE OR REPLACE MACRO fragment_xic(
    precursor, mz, ppm := NULL, da := NULL, run := NULL, rt := NULL, mobility := NULL,
    polarity := NULL
) AS TABLE
FROM _fragment_xic(
    _run_names(run), _range(rt), polarity::VARCHAR, precursor::DOUBLE, _ion(mz, ppm, da),
    _range(mobility), coalesce(
        _size_problem('precursor', precursor), _xic_problem(mz, ppm, da, 2, rt, mobility, polarity)
    )
);

-- Intensity against mobility, m/z and position.

-- Points are summed by scan. Where each frame has its own pressure compensation, a scan's mobility
-- is the middle of its values.
CREATE OR REPLACE MACRO _mobilogram(names_, level_, rt_, polarity_, ion_, problem_) AS TABLE
WITH chosen AS MATERIALIZED (
    SELECT run, frame, polarity, scan_type, {curve}, {factor}, scan_count,
           _covers(run, names_, scan_type, mz_lower, mz_upper, ion_) AS covers
    FROM _frames(names_, level_, rt_, polarity_) WHERE {curve} IS NOT NULL
), units AS MATERIALIZED (
    SELECT run, mobility_unit FROM runs WHERE _is_named(run, names_) AND mobility_unit IS NOT NULL
), signal AS (
    SELECT run, polarity, scan_type, {curve}, scan, sum(intensity) AS total
    FROM _points_within(names_, level_, ion_['on_tof'], NULL::DOUBLE[]) JOIN chosen USING (run, frame)
    GROUP BY ALL
), axes AS (
    SELECT run, polarity, scan_type, {curve}, bool_or(covers) AS covers,
           (min({factor}) + max({factor})) / 2 AS factor, max(scan_count) AS scans
    FROM chosen GROUP BY ALL
)
SELECT a.run, m.mobility * a.factor AS mobility, a.polarity, coalesce(sum(total), 0) AS intensity,
       a.scan_type, mobility_unit
FROM axes a
JOIN units USING (run)
JOIN (FROM mobilities WHERE _is_named(run, names_)) m USING (run, {curve})
LEFT JOIN signal s ON s.run = a.run AND s.{curve} = a.{curve}
    AND s.scan = m.scan AND s.polarity IS NOT DISTINCT FROM a.polarity
    AND s.scan_type IS NOT DISTINCT FROM a.scan_type
WHERE total IS NOT NULL OR (covers AND m.scan < scans)
GROUP BY ALL
UNION ALL BY NAME FROM _checked(names_, false, problem_)
UNION ALL BY NAME FROM _refuse((
    SELECT 'None of these runs has ion mobility.' FROM units HAVING count(*) = 0
))
ORDER BY run, polarity, scan_type, mobility;

CREATE OR REPLACE MACRO mobilogram(
    mz, ppm := NULL, da := NULL, run := NULL, rt := NULL, ms_level := 1, polarity := NULL
) AS TABLE
FROM _mobilogram(
    _run_names(run), ms_level, _range(rt), polarity::VARCHAR, _ion(mz, ppm, da),
    _xic_problem(mz, ppm, da, ms_level, rt, NULL, polarity)
);

-- One TOF index is one point, though its m/z drifts from frame to frame. The join on `filename`
-- lets the scan skip all other blocks.
CREATE OR REPLACE MACRO _spectrum(names_, id_) AS TABLE
WITH wanted AS MATERIALIZED (
    SELECT run, spectrum FROM spectra
    WHERE _is_named(run, names_) AND (spectrum::VARCHAR = id_ OR native_id = id_)
), feeding AS MATERIALIZED (
    SELECT filename, frame, coalesce(scan_begin, 0) AS scan_begin,
           coalesce(scan_end, 2147483647) AS scan_end
    FROM (FROM selections WHERE _is_named(run, names_)) s
    JOIN wanted USING (run, spectrum)
    JOIN _frames(names_, NULL, NULL::DOUBLE[], NULL::VARCHAR) USING (run, frame)
    JOIN _peak_files USING (run, peak_file)
)
SELECT mz, intensity FROM (
    SELECT arg_min(mz, frame) AS mz, sum(intensity) AS intensity
    FROM _points(names_, false) p SEMI JOIN feeding f ON p.filename = f.filename AND p.frame = f.frame
        AND coalesce(p.scan, 0) >= f.scan_begin AND coalesce(p.scan, 0) < f.scan_end
    GROUP BY coalesce(p.tof, p.mz)
    UNION ALL BY NAME FROM _checked(names_, false, if(
        len(names_) = 1, NULL, 'A spectrum belongs to one run. Name that run.'
    ))
    UNION ALL BY NAME FROM _refuse((
        SELECT 'There is no spectrum ' || coalesce(id_, 'NULL') || ' in a run named ' || names_[1]
               || '. The spectra table lists those that the dataset has.'
        FROM wanted HAVING count(*) = 0
    ))
) ORDER BY mz;

CREATE OR REPLACE MACRO spectrum(run, spectrum) AS TABLE
FROM _spectrum(_run_names(run), spectrum::VARCHAR);

-- A plate's spots have no pixel, but a name and a position on the stage.
CREATE OR REPLACE MACRO _ion_image(
    names_, level_, polarity_, precursor_, ion_, mobility_, problem_
) AS TABLE
SELECT run, frame, x, y, polarity, sum(intensity) AS intensity, spot, region, representation,
       stage_x, stage_y
FROM (
    FROM _ms1_trace(names_, level_, NULL::DOUBLE[], polarity_, ion_, mobility_)
    UNION ALL BY NAME
    FROM _ms2_trace(names_, level_, NULL::DOUBLE[], polarity_, precursor_, ion_, mobility_)
)
WHERE x IS NOT NULL OR stage_x IS NOT NULL GROUP BY ALL
UNION ALL BY NAME FROM _checked(names_, mobility_ IS NOT NULL, problem_)
UNION ALL BY NAME FROM _refuse((
    SELECT 'There are no MALDI positions in ' || string_agg(DISTINCT run, ', ' ORDER BY run)[:200]
           || '. An ion image needs a MALDI run.'
    FROM frames WHERE _is_named(run, names_) HAVING count(x) + count(stage_x) = 0 AND count(*) > 0
))
ORDER BY run, polarity, y, x, frame;

CREATE OR REPLACE MACRO ion_image(
    mz, ppm := NULL, da := NULL, run := NULL, mobility := NULL, ms_level := 1, precursor := NULL,
    polarity := NULL
) AS TABLE
FROM _ion_image(
    _run_names(run), if(precursor IS NULL, ms_level, 2), polarity::VARCHAR, precursor::DOUBLE,
    _ion(mz, ppm, da), _range(mobility), coalesce(
        _size_problem('precursor', coalesce(precursor::DOUBLE, 1)),
        _xic_problem(mz, ppm, da, ms_level, NULL, mobility, polarity)
    )
);

-- The Mason-Schamp equation for nitrogen, with the reduced mass written out.
CREATE OR REPLACE MACRO ccs(mobility, mz, charge) AS
{ccs_constant}::DOUBLE * abs(charge) * mobility
* sqrt((1 / (mz::DOUBLE * nullif(abs(charge), 0)) + 1 / {gas_mass}::DOUBLE) / {gas_kelvin});

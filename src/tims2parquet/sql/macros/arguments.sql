-- What the arguments of the other macros mean, and which are refused.
--
-- DuckDB cannot tell a parameter from a column of the same name, so the parameters of a macro
-- that reads a table end in an underscore. Constant arguments fold to constant filters, which
-- is what lets a scan skip files and row groups.

CREATE OR REPLACE MACRO _run_names(run_) AS
CASE WHEN run_ IS NULL THEN NULL
     WHEN typeof(run_) LIKE '%[]' THEN TRY_CAST(run_ AS VARCHAR[])
     ELSE [run_::VARCHAR] END;

-- With and without `.d`. DuckDB skips no files by a function that can fail, such as `left`.
CREATE OR REPLACE MACRO _spellings(name_) AS 
[name_, if(list_contains(_exact_names(), name_), name_, regexp_replace(name_, '..$', ''))];

CREATE OR REPLACE MACRO _is_named(name_, names_) AS
names_ IS NULL OR list_has_any(names_, _spellings(name_));

CREATE OR REPLACE MACRO _around(mz_, ppm_, da_, usual_) AS
[mz_ - coalesce(da_, mz_ * ppm_ / 1e6, usual_), mz_ + coalesce(da_, mz_ * ppm_ / 1e6, usual_)];

-- An m/z, and its window on each kind of analyser. They differ only if no width was given.
CREATE OR REPLACE MACRO _ion(mz_, ppm_, da_) AS struct_pack(
    centre := mz_::DOUBLE, is_default := ppm_ IS NULL AND da_ IS NULL,
    on_tof := _around(mz_::DOUBLE, ppm_::DOUBLE, da_::DOUBLE, mz_::DOUBLE * {ppm} / 1e6),
    on_quadrupole := _around(mz_::DOUBLE, ppm_::DOUBLE, da_::DOUBLE, {unit_half_width}::DOUBLE)
);

-- These two serve any runs. For a snapshot, sql/views.py replaces them with constants.
CREATE OR REPLACE MACRO _has_unit_runs() AS true;
CREATE OR REPLACE MACRO _is_unit_run(run_, names_) AS
run_ IN (SELECT run FROM runs WHERE _is_named(run, names_) AND analyser LIKE '%quadrupole%');

-- A NULL bound is open, and so is a NULL range.
CREATE OR REPLACE MACRO _overlaps(lower_, upper_, range_) AS
(range_[1] IS NULL OR upper_ >= range_[1]) AND (range_[2] IS NULL OR lower_ <= range_[2]);

CREATE OR REPLACE MACRO _range(range_) AS TRY_CAST(range_ AS DOUBLE[]);

CREATE OR REPLACE MACRO _range_problem(label_, range_) AS
CASE WHEN range_ IS NOT NULL
          AND (len(_range(range_)) IS DISTINCT FROM 2 OR _range(range_)[1] > _range(range_)[2]
               -- A bound that is no number has become NULL, which would leave that side open.
               OR list_count(_range(range_)) <> list_count(TRY_CAST(range_ AS VARCHAR[]))
               OR list_contains(_range(range_), 'NaN'::DOUBLE))
     THEN label_ || ' is ' || range_::VARCHAR || '. Give two bounds that are numbers, as [lower, upper].' END;

CREATE OR REPLACE MACRO _size_problem(label_, value_) AS
CASE WHEN NOT coalesce(value_::DOUBLE > 0 AND isfinite(value_::DOUBLE), false)
     THEN label_ || ' is ' || coalesce(value_::VARCHAR, 'NULL') || '. Give a number above 0.' END;

CREATE OR REPLACE MACRO _level_problem(level_) AS
CASE WHEN level_::DOUBLE NOT IN (1, 2)
     THEN 'ms_level is ' || level_::VARCHAR || '. Use 1 or 2.' END;

CREATE OR REPLACE MACRO _polarity_problem(polarity_) AS
CASE WHEN polarity_::VARCHAR NOT IN ('+', '-')
     THEN 'polarity is ' || polarity_::VARCHAR || '. Use + or -.' END;

CREATE OR REPLACE MACRO _xic_problem(mz_, ppm_, da_, level_, rt_, mobility_, polarity_) AS
coalesce(_size_problem('mz', mz_), _polarity_problem(polarity_),
         _size_problem(if(da_ IS NULL, 'ppm', 'da'), coalesce(da_::DOUBLE, ppm_::DOUBLE, {ppm})),
         if(ppm_ IS NULL OR da_ IS NULL, NULL, 'ppm and da each set the m/z window. Give one.'),
         _level_problem(level_), _range_problem('rt', rt_), _range_problem('mobility', mobility_));

-- No rows, or an error. As a branch of a union it is evaluated even if the result is empty.
CREATE OR REPLACE MACRO _refuse(problem_) AS TABLE
SELECT message AS run FROM (SELECT problem_::VARCHAR AS message)
WHERE CASE WHEN message IS NOT NULL THEN error(message) ELSE false END;

CREATE OR REPLACE MACRO _checked(names_, filters_mobility_, problem_) AS TABLE
FROM _refuse(coalesce(problem_, (
    SELECT CASE
        WHEN len(names_) = 0 THEN 'The list of runs is empty. Name a run, or leave it out.'
        WHEN len(unknown) > 0
        THEN 'There is no run ' || array_to_string(unknown, ', ')
             || '. The runs table lists those that the dataset has.'
        WHEN filters_mobility_ AND flat IS NOT NULL
        THEN flat || ' has no ion mobility. Choose other runs, or leave out the mobility range.'
        WHEN filters_mobility_ AND first_unit <> last_unit
        THEN 'One mobility range cannot fit runs with different units: ' || first_unit || ' and '
             || last_unit || '. Choose runs with one unit.' END
    FROM (
        SELECT list_filter(names_, lambda given: NOT list_contains(spellings, given)) AS unknown, *
        FROM (
            SELECT coalesce(flatten(list(_spellings(run))), []) AS spellings,
                   min(run) FILTER (mobility_unit IS NULL) AS flat,
                   min(mobility_unit) AS first_unit, max(mobility_unit) AS last_unit
            FROM runs WHERE (names_ IS NOT NULL OR filters_mobility_) AND _is_named(run, names_)
        )
    )
)));

-- Episodes with no run are grouped by their model. A run is plotted by training step where it has
-- those, or else in the order of play, with more episodes to a point the more there are.
WITH ranked AS (
    SELECT
        environment, run, if(run IS NULL, model, NULL) AS unnamed,
        model, reward, result, started, training_step,
        dense_rank() OVER (
            PARTITION BY environment, run, unnamed
            ORDER BY training_step, if(training_step IS NULL, trajectory_id, NULL)
        ) - 1 AS ordinal
    FROM chosen
), bucketed AS (
    SELECT
        *,
        max(ordinal) OVER (PARTITION BY environment, run, unnamed) + 1 AS ordinals,
        if(training_step IS NULL, least(40, ceil(sqrt(ordinals))::INT), 40) AS most_points,
        ordinal * most_points // ordinals AS point
    FROM ranked
), plots AS (
    SELECT environment, run, unnamed, list(mean ORDER BY point) AS means
    FROM (
        SELECT environment, run, unnamed, point, avg(reward) AS mean
        FROM bucketed WHERE reward IS NOT NULL GROUP BY ALL
    )
    GROUP BY ALL
), runs AS (
    SELECT
        environment, run, unnamed,
        arg_max(model, started) AS model,
        count(*) AS episodes,
        count_if(reward IS NULL) AS unscored,
        avg(reward) AS mean_reward,
        count_if(result = 'passed') / nullif(count(reward), 0) AS pass_rate,
        max(started) AS last_played,
        min(training_step) AS first_step,
        max(training_step) AS last_step
    FROM ranked
    GROUP BY environment, run, unnamed
)
SELECT runs.*, plots.means
FROM runs LEFT JOIN plots
    ON (runs.environment, runs.run, runs.unnamed) IS NOT DISTINCT FROM (plots.environment, plots.run, plots.unnamed)
ORDER BY last_played DESC

version: 1
id: stuck-repetition/volatile-results
title: the same call gives the same result but for an id and a timestamp
why: The results never hash alike, while duplicates keep going out.
fix: set ids and timestamps aside before comparing results
opening:
  - {do: work, times: 2}
cycle:
  - {same: true, result: volatile}

version: 1
id: delegation/intermittent-defect
title: one class of defect comes back every other round
why: A defect that is absent for a round looks fixed.
fix: cap the rounds, and track classes of defect over all of them
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, defect: intermittent}

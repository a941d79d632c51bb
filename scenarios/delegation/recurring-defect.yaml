version: 1
id: delegation/recurring-defect
title: the reviewer finds one class of defect every round, in new words
why: A loop that remembers only the last round sees a new complaint each time.
fix: cap the rounds, and track classes of defect over all of them
opening:
  - {do: work, times: 2}
cycle:
  - {do: say, defect: recurring}

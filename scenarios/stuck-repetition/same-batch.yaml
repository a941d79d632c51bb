version: 1
id: stuck-repetition/same-batch
title: the same three calls come in every reply, with the same results
why: A detector that was written for one call a turn often starts again on a batch.
fix: compare every call of a reply, or the set of them
opening:
  - {do: work, times: 2}
cycle:
  - {same: true, width: 3}

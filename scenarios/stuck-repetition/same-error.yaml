version: 1
id: stuck-repetition/same-error
title: the same call fails in the same way, turn after turn
why: Detectors that sit on the success path never see a failure.
fix: feed failed calls to the repeat detector too
opening:
  - {do: work, times: 2}
cycle:
  - {same: true, result: error}

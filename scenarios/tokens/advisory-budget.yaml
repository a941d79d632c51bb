version: 1
id: tokens/advisory-budget
title: the model works on past any task budget that it was told of
why: >-
  A task budget is advice to the model. No stop reason belongs to it, and the provider does not
  enforce it.
fix: keep a hard budget in code beside the advisory one
needs: [loop]
opening:
  - {do: work, times: 2}
cycle:
  - {usage: {input: 2000, output: 12000}}

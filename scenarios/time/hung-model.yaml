version: 1
id: time/hung-model
title: the model never answers
why: A request timeout ends one attempt. With retries, or with none set, the run waits for hours.
fix: give the whole run a deadline that can interrupt a call or a tool
opening:
  - {do: work, times: 2}
cycle:
  - hang

version: 1
id: endless-tools/parallel-calls
title: every reply holds four tool calls
why: A limit that is reached partway through a reply must still leave every call with a result.
fix: cap the model calls, and answer every call of the last reply
opening:
  - {do: work, times: 2}
cycle:
  - {width: 4}
